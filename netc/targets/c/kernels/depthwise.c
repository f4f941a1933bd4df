/* Depthwise convolution. */

static void run_depthwise(const Work *work, Int task, float *scratch) {
    (void)scratch;
    run_rows(work, task, work->state->isa->depthwise_row);
}

static const Kernel depthwise = {NULL, plan_rows, run_depthwise};
