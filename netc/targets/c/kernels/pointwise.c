/* Elementwise ops that no other kernel took. */

static void run_pointwise(const Work *work, Int task, float *scratch) {
    (void)scratch;
    Span span = span_of(work, task);
    work->state->isa->maps[work->state->layer->after](&span);
}

static const Kernel pointwise = {.plan = plan_pixels, .run = run_pointwise};
