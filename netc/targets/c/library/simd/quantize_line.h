/* Rounds a row of one plane of an image to bytes. */

#ifndef ISA
#include "../kernels/direct_int8.c"
#else

/* The row lies in the caller's memory, which has no slack, so a short one is copied first. */
LEAF void
SIMD(quantize_line)(void *y, const float *x, Int step, Int count, float gain, float shift) {
    if (count >= LANES && step == 1) {
        for (Int i = 0; i < count; i += LANES) {
            Int start = min(i, count - LANES);
            saturate(element(y, start, U8), rounded_product(load(x + start), splat(gain)) + shift);
        }
        return;
    }
    for (Int i = 0; i < count; i += LANES) {
        float values[LANES] = {0};
        int some = (int)min(count - i, LANES);
        for (int j = 0; j < some; j++) values[j] = x[(i + j) * step];
        store_bytes(element(y, i, U8), rounded_product(load(values), splat(gain)) + shift, some);
    }
}

#endif
