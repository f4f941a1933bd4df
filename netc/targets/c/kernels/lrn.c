/* Local response normalisation across channels. */

static void run_lrn(const Work *work, Int task, float *scratch) {
    Span span = span_of(work, task);
    work->state->isa->normalise_pixels(work->state->layer, &span, scratch);
    map_after(work, span.pixel, span.count, 0, span.end);
}

static const Kernel lrn = {.plan = plan_pixels, .run = run_lrn};
