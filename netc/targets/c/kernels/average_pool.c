/* Average pooling, with the divisor of Caffe. */

static void run_average_pool(const Work *work, Int task, float *scratch) {
    (void)scratch;
    run_rows(work, task, work->state->isa->average_row);
}

static const Kernel average_pool = {NULL, plan_rows, run_average_pool};
