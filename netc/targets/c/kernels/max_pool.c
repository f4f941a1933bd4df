/* Max pooling. Padding never wins. */

static void run_max_pool(const Work *work, Int task, float *scratch) {
    (void)scratch;
    run_rows(work, task, work->state->isa->max_row);
}

static const Kernel max_pool = {NULL, plan_rows, run_max_pool};
