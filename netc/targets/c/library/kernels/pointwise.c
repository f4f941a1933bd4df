/* Elementwise ops that no other kernel took. */

#include "pixels.h"

static void run_pointwise(const Work *work, Int task, void *scratch) {
    (void)scratch;
    Span span = span_of(work, task);
    work->state->layer->after(work->state->isa, &span);
}

API const Kernel pointwise = {.plan = plan_pixels, .run = run_pointwise};
