/* Copies the input of a band. */

#ifndef ISA
#include "../kernels/staging.c"
#else

LEAF void SIMD(copy_pixels)(const Span *span) {
    Span s = *span;
    const float *x = s.x;
    float *y = s.y;
    for (Int i = 0; i < s.count; i++, x += s.x_stride, y += s.y_stride)
        for (int c = s.first; c < s.end; c += LANES) store_some(y + c, load(x + c), s.writable - c);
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
