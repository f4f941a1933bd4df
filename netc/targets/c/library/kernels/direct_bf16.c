/* The direct convolution on the dot product of bfloat16. A step takes two channels. */

#include "bf16.h"
#include "direct.h"

static int pack_direct_bf16(State *state, const void *matrix) {
    assert(state->layer->is_planar || state->layer->channels / state->layer->groups % 2 == 0);
    use_bf16_dot(state);
    state->staged_type = BF16;
    return pack_words(state, matrix);
}

API const Kernel direct_bf16 = {.weight_type = BF16,
                                .suits = has_bf16_dot,
                                .pack = pack_direct_bf16,
                                .plan = plan_direct,
                                .run = run_direct};
