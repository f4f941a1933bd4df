/* Local response normalisation across channels. */

#include "../vector_math.h"
#include "pixels.h"

#define SIMD_SOURCE "simd/lrn.h"
#include "../each_isa.h"

static void run_lrn(const Work *work, Int task, void *scratch) {
    run_pixels(work, task, scratch, DISPATCH(work->state->isa, normalise_pixels));
}

API const Kernel lrn = {.plan = plan_pixels, .run = run_lrn};
