/* Rounds a row of a planar image to pixels of four bytes. */

#ifndef ISA
#include "../kernels/direct_int8.c"
#else

#define quantize_pixels SIMD(quantize_pixels)

INLINE void quantize_pixels(uint8_t *y, const float *x, Int plane, int channels,
                            const vec *affine) {
    uvec words = {0};
    UNROLLED_FOR (int c = 0; c < 4; c++) {
        if (c >= channels) break;
        vec scaled = rounded_product(load(x + c * plane), affine[2 * c]) + affine[2 * c + 1];
        vec rounded = vec_min(vec_max(scaled, splat(0)), splat(255)) + 0x1p23f; /* its low bits */
        words |= ((uvec)rounded & 255) << 8 * c;
    }
    store_words(y, (ivec)words);
}

/* The row lies in the caller's memory, which has no slack, so a short one is copied first. */
LEAF void SIMD(quantize_row)(const State *state, void *y, const float *x, Int count) {
    Strides s = state->sizes.x;
    int channels = state->layer->channels;
    vec affine[8] = {{0}};
    for (int i = 0; i < 2 * channels; i++) affine[i] = splat(state->affine[i]);
    for (Int i = 0; i < count; i += LANES) {
        if (count >= LANES && s.column == 1) {
            Int start = min(i, count - LANES);
            quantize_pixels(element(y, 4 * start, U8), x + start, s.channel, channels, affine);
            continue;
        }
        float planes[4][LANES] = {{0}};
        uint8_t pixels[4 * LANES];
        Int some = min(count - i, LANES);
        for (int c = 0; c < channels; c++)
            for (Int j = 0; j < some; j++) planes[c][j] = x[c * s.channel + (i + j) * s.column];
        quantize_pixels(pixels, planes[0], LANES, channels, affine);
        memcpy(element(y, 4 * i, U8), pixels, 4 * some);
    }
}

#endif
