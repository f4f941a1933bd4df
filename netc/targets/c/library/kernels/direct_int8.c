/* The direct convolution of bytes. A step of its microkernel takes four channels. */

#include "../requantize.h"
#include "direct.h"

#define SIMD_SOURCE "simd/quantize_line.h"
#include "../each_isa.h"

#define SUMS integers
#define FORM native
#define SIMD_SOURCE "simd/product.h"
#include "../each_isa.h"
#undef FORM
#define FORM emulated
#define SIMD_SOURCE "simd/product.h"
#include "../each_isa.h"
#undef FORM
#undef SUMS

/* A sum starts at what the zero points add to it, negated, so that padding may hold them. */
static int pack_direct_int8(State *state, const void *matrix) {
    const Layer *layer = state->layer;
    Isa isa = state->isa;
    state->multiply = has_byte_dot(isa) ? DISPATCH(isa, multiply_native) : DISPATCH(isa, multiply_emulated);
    state->convert_line = DISPATCH(isa, quantize_line);
    TRY(reserve(&state->start, layer->filters * sizeof(int32_t)));
    uint32_t *start = memset(state->start.data, 0, layer->filters * sizeof(int32_t));
    int channels = layer->channels / layer->groups, filters = layer->filters / layer->groups;
    int rows = layer->kernel_h * layer->kernel_w * channels, offset = input_offset(isa);
    const int8_t *row = matrix;
    for (int group = 0; group < layer->groups; group++, start += filters)
        for (int k = 0; k < rows; k++, row += filters) {
            int gain = offset - state->scales.zero[group * channels + k % channels];
            for (int f = 0; gain && f < filters; f++) start[f] += (uint32_t)(gain * row[f]);
        }
    state->scales.start = state->start.data;
    return pack_words(state, matrix);
}

API const Kernel direct_int8 = {
    .weight_type = S8, .pack = pack_direct_int8, .plan = plan_direct, .run = run_direct};
