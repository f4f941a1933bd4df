#include "layer.h"

static float widen(uint16_t half, Type type) {
    uint32_t bits = (uint32_t)half << 16;
    if (type == F16) {
        int exponent = half >> 10 & 31, fraction = half & 1023;
        float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                     : exponent     ? (float)(fraction + 1024) * (float)(1 << (exponent - 1))
                                    : (float)fraction;
        return (half >> 15 ? -size : size) * 0x1p-24f;
    }
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Reads a layer's matrix, in the type that its kernel takes. */
static int read_matrix(const Layer *layer, Reader *reader, Block *matrix) {
    if (layer->weight_type == layer->kernel->weight_type)
        return read_block(reader, matrix, layer->weight_bytes);
    Int count = weight_count(layer);
    TRY(reserve_floats(matrix, count));
    TRY(read_block(reader, matrix, layer->weight_bytes));
    for (Int i = count - 1; i >= 0; i--) { /* backwards, since it is done in place */
        uint16_t half;
        memcpy(&half, element(matrix->data, i, F16), sizeof half);
        memcpy(element(matrix->data, i, F32), &(float){widen(half, layer->weight_type)},
               sizeof(float));
    }
    return OK;
}

static Scales scales_of(const Layer *layer, const Block *stored) {
    int has_residual_floats = layer->has_residual && !layer->residual_scale;
    Activation activation = layer->shift ? SLOPE : LINEAR;
    return (Scales){
        .zero = stored[layer->zero].data,
        .scale = stored[layer->scale].data,
        .gain = stored[layer->gain].data,
        .shift = stored[layer->shift].data,
        .residual = stored[layer->residual_scale].data,
        .type = layer->result_type,
        .is_common = layer->result_type == U8 && layer->activation == activation && !layer->gain &&
                     !has_residual_floats,
    };
}

API int load_layer(State *state, const Layer *layer, Isa isa, const Block *stored, Reader *reader,
                   Block *matrix) {
    if (layer->fallback && !layer->kernel->suits(isa)) layer = layer->fallback;
    const Kernel *kernel = layer->kernel;
    /* Eight filters would leave half of every 512-bit vector idle. */
    int is_narrow = layer->filters / (kernel->pack ? layer->groups : 1) <= 8;
    state->layer = layer;
    state->isa =
        is_narrow && kernel->weight_type == F32 && !kernel->suits && isa == AVX512 ? AVX2 : isa;
    state->staged_type = kernel->weight_type == S8 ? U8 : F32;
    state->bias = stored[layer->bias].data;
    state->slope = stored[layer->slope].data;
    state->affine = stored[layer->affine].data;
    state->scales = scales_of(layer, stored);
    if (!layer->weight_bytes) return OK;
    if (!kernel->pack) return read_matrix(layer, reader, &state->weights);
    TRY(read_matrix(layer, reader, matrix));
    return kernel->pack(state, matrix->data);
}

API void unload_layer(State *state) {
    release(&state->weights);
    release(&state->tables);
    release(&state->start);
}
