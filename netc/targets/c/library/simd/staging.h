/* Copies the input of a band. */

#ifndef ISA
#include "../kernels/staging.c"
#else

/* Copies whole vectors. What spills over a pixel is written again, or falls into the slack. */
LEAF void SIMD(copy_pixels)(const Span *span, Int size) {
    Span s = *span;
    const char *x = s.x;
    char *y = s.y;
    for (Int i = 0; i < s.count; i++, x += s.x_stride * size, y += s.y_stride * size)
        for (Int b = 0; b < s.end * size; b += 4 * LANES) store_words(y + b, load_words(x + b));
}

/* Stages a row of one plane of an image. It lies in the caller's memory, which has no slack. */
LEAF void SIMD(scale_line)(float *y, const float *x, Int count, float gain, float shift) {
    if (count < LANES) {
        for (Int i = 0; i < count; i++) y[i] = x[i] * gain + shift;
        return;
    }
    for (Int i = 0; i < count; i += LANES) {
        Int start = min(i, count - LANES);
        store(y + start, mul_add(load(x + start), splat(gain), splat(shift)));
    }
}

#endif
