/* The inner product of bytes. */

#include "../requantize.h"
#include "linear.h"

static void run_linear_int8(const Work *work, Int task, void *scratch) {
    run_inner_product(work, task, scratch, DISPATCH(work->state->isa, store_integers));
}

API const Kernel linear_int8 = {
    .weight_type = S8, .pack = pack_linear, .plan = plan_linear, .run = run_linear_int8};
