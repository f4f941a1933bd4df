/* Local response normalisation across channels. */

#include "../vector_math.h"
#include "pixels.h"

#define SIMD_SOURCE "simd/lrn.h"
#include "../each_isa.h"

static void run_lrn(const Work *work, Int task, void *scratch) {
    Span span = span_of(work, task);
    DISPATCH(work->state->isa, normalise_pixels)(work->state->layer, &span, scratch);
    map_after(work, span.pixel, span.count, 0, span.end);
}

API const Kernel lrn = {.plan = plan_pixels, .run = run_lrn};
