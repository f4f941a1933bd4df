/* Takes sums from registers to memory, through the residual and the activation. */

#ifndef ISA
#include "../epilogue.h"
#else

#define activate SIMD(activate)
#define activate_at SIMD(activate_at)
#define store_ragged SIMD(store_ragged)
#define finish SIMD(finish_floats)
#define start_sums SIMD(start_floats)

typedef vec SIMD(Sum_floats);

INLINE vec SIMD(broadcast_floats)(const void *x) {
    float word;
    memcpy(&word, x, sizeof word);
    return splat(word);
}

INLINE vec activate(vec x, Activation activation, vec first, vec second) {
    switch (activation) {
    case RELU: return vec_max(splat(0), x);
    case CLIP: return vec_min(second, vec_max(first, x));
    case SLOPE: return leak(x, first);
    default: return x;
    }
}

/* The same for the vector of channels from `filter` on. */
INLINE vec activate_at(vec x, Activation activation, const Output *out, int filter) {
    vec first = activation == SLOPE ? load(out->slope + filter) : splat(out->low);
    return activate(x, activation, first, splat(out->high));
}

LEAF void store_ragged(const vec *sums, int rows, int vectors, float *y, Int stride, int writable) {
    for (int m = 0; m < rows; m++)
        for (int v = 0; v < vectors; v++)
            store_some(y + m * stride + v * LANES, sums[m * vectors + v], writable - v * LANES);
}

/* `sums` has `vectors` for each of `rows` pixels. Both are constants, so it stays in registers. */
INLINE void finish(vec *sums, int rows, int vectors, const Output *out, Int pixel, int filter) {
    if (out->residual) {
        Int stride = out->residual_stride;
        const float *residual = (const float *)out->residual + pixel * stride + filter;
        EACH_SUM (i) sums[i] += load(residual + i / vectors * stride + COLUMN);
    }
    if (out->activation == RELU) {
        EACH_SUM (i) sums[i] = activate_at(sums[i], RELU, out, 0);
    } else if (out->activation == SLOPE) {
        EACH_SUM (i) sums[i] = activate_at(sums[i], SLOPE, out, filter + COLUMN);
    } else if (out->activation == CLIP) {
        EACH_SUM (i) sums[i] = activate_at(sums[i], CLIP, out, 0);
    }
    Int stride = out->stride;
    float *y = (float *)out->y + pixel * stride + filter;
    if (__builtin_expect(filter + vectors * LANES <= out->writable, 1)) {
        EACH_SUM (i) store(y + i / vectors * stride + COLUMN, sums[i]);
    } else {
        vec spilled[MAX_SUMS];
        EACH_SUM (i) spilled[i] = sums[i];
        store_ragged(spilled, rows, vectors, y, stride, out->writable - filter);
    }
}

INLINE void start_sums(vec *sums, int rows, int vectors, const Output *out, int filter) {
    if (out->bias) {
        EACH_SUM (i) sums[i] = load(out->bias + filter + COLUMN);
    } else {
        EACH_SUM (i) sums[i] = splat(0);
    }
}

#endif
