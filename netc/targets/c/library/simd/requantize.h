/* Takes integer sums from registers to memory, as `Scales` describes.

   No product is fused with a sum, so that every processor rounds as netc's interpreter does. */

#ifndef ISA
#include "../requantize.h"
#else

#define rounded_product SIMD(rounded_product)
#define scale_sum SIMD(scale_sum)
#define finish_any SIMD(finish_any)
#define copy_ragged SIMD(copy_ragged)

typedef ivec SIMD(Sum_integers);

INLINE ivec SIMD(broadcast_integers)(const void *x) {
    int32_t word;
    memcpy(&word, x, sizeof word);
    return (ivec){0} + word;
}

INLINE void SIMD(start_integers)(ivec *sums, int rows, int vectors, const Output *out, int filter) {
    const int32_t *start = out->scales->start + out->filter + filter;
    EACH_SUM (i) sums[i] = load_words(start + COLUMN);
}

INLINE vec rounded_product(vec a, vec b) {
    vec product = a * b;
    IN_REGISTER(product);
    return product;
}

INLINE vec scale_sum(ivec sum, const float *scale, const float *bias) {
    return rounded_product(to_floats(sum), load(scale)) + load(bias);
}

/* Any epilogue, on sums in memory. */
LEAF void finish_any(const ivec *sums, int rows, int vectors, const Output *given, Int pixel,
                     int first) {
    const Output out = *given;
    const Scales s = *out.scales;
    for (int v = 0, filter = first; v < vectors; v++, filter += LANES) {
        int own = out.filter + filter, writable = out.writable - filter;
        for (int m = 0; m < rows; m++) {
            vec x = scale_sum(sums[m * vectors + v], s.scale + own, out.bias + filter);
            Int at = (pixel + m) * out.residual_stride + filter;
            if (s.residual)
                x += rounded_product(load_bytes(element(out.residual, at, U8)),
                                     load(s.residual + own));
            else if (out.residual)
                x += load(element(out.residual, at, F32));
            x = activate_at(x, out.activation, &out, filter);
            IN_REGISTER(x);
            if (s.gain) x = rounded_product(x, load(s.gain + own));
            if (s.shift) x += load(s.shift + own);
            at = (pixel + m) * out.stride + filter;
            if (s.type == U8)
                store_bytes(element(out.y, at, U8), x, writable);
            else
                store_some(element(out.y, at, F32), x, writable);
        }
    }
}

LEAF void SIMD(store_integers)(const Output *out, const void *sums, int width) {
    finish_any(sums, 1, (int)ceil_div(width, LANES), out, 0, 0);
}

/* Copies the first `count` bytes of rows of `vectors`, of which the last is not whole. */
LEAF void copy_ragged(uint8_t *y, Int stride, const uint8_t *x, int rows, int vectors, int count) {
    for (int m = 0; m < rows; m++, y += stride, x += vectors * LANES)
        copy_few_bytes(y, x, count, 4 * LANES);
}

/* `sums` has `vectors` for each of `rows` pixels, and stays in registers for a common epilogue. */
INLINE void SIMD(finish_integers)(ivec *sums, int rows, int vectors, const Output *out, Int pixel,
                            int filter) {
    const Scales *s = out->scales;
    if (__builtin_expect(!s->is_common, 0)) {
        ivec spilled[MAX_SUMS];
        EACH_SUM (i) spilled[i] = sums[i];
        finish_any(spilled, rows, vectors, out, pixel, filter);
        return;
    }
    int own = out->filter + filter;
    vec x[MAX_SUMS];
    EACH_SUM (i) x[i] = scale_sum(sums[i], s->scale + own + COLUMN, out->bias + filter + COLUMN);
    if (s->residual) {
        Int stride = out->residual_stride;
        const uint8_t *residual = element(out->residual, pixel * stride + filter, U8);
        EACH_SUM (i)
            x[i] += rounded_product(load_bytes(residual + i / vectors * stride + COLUMN),
                                    load(s->residual + own + COLUMN));
    }
    if (s->shift) {
        EACH_SUM (i)
            x[i] = leak(x[i], load(out->slope + filter + COLUMN)) + load(s->shift + own + COLUMN);
    }
    Int stride = out->stride;
    uint8_t *y = element(out->y, pixel * stride + filter, U8);
    if (__builtin_expect(filter + vectors * LANES <= out->writable, 1)) {
        EACH_SUM (i) saturate(y + i / vectors * stride + COLUMN, x[i]);
    } else {
        uint8_t bytes[MAX_SUMS * LANES];
        EACH_SUM (i) saturate(bytes + i * LANES, x[i]);
        copy_ragged(y, stride, bytes, rows, vectors, out->writable - filter);
    }
}

#endif
