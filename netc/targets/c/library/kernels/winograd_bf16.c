/* F(2x2, 3x3) on the dot product of bfloat16. A larger tile would magnify the rounding too much. */

#include "bf16.h"
#include "winograd.h"

static int pack_winograd_bf16(State *state, const void *matrix) {
    use_bf16_dot(state);
    return pack_winograd(state, matrix);
}

API const Kernel winograd_bf16 = {
    .suits = has_bf16_dot, .pack = pack_winograd_bf16, .plan = plan_tiles, .run = run_winograd_4_2};
