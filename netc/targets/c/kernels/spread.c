/* Depthwise deconvolution, as nets use it to enlarge an image. */

static void run_spread(const Work *work, Int task, float *scratch) {
    (void)scratch;
    run_rows(work, task, work->state->isa->spread_row);
}

static const Kernel spread = {NULL, plan_rows, run_spread};
