/* The dot product of bfloat16, which only AVX-512 has. */

#ifndef ISA
#include "../kernels/bf16.c"
#else

#define MR_bf16_avx512 MR_avx512
enum { EXISTS_bf16_avx512 = 1 };

INLINE vec SIMD(dot_bf16)(vec sums, vec x, vec w) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(x), "v"(w));
    return sums;
}

LEAF void SIMD(narrow_pixels)(uint16_t *y, Int y_stride, const float *x, Int x_stride, Int count,
                        int channels) {
    for (Int i = 0; i < count; i++, x += x_stride, y += y_stride)
        for (int c = 0; c < channels; c += LANES) store_bf16(y + c, load(x + c));
}

/* The row lies in the caller's memory, which has no slack, so a short one is copied first. */
LEAF void SIMD(narrow_line)(void *y, const float *x, Int step, Int count, float gain, float shift) {
    for (Int i = 0; i < count; i += LANES) {
        if (count >= LANES && step == 1) {
            Int start = min(i, count - LANES);
            store_bf16(element(y, start, BF16), load(x + start) * gain + shift);
            continue;
        }
        float values[LANES] = {0};
        uint16_t halves[LANES];
        int some = (int)min(count - i, LANES);
        for (int j = 0; j < some; j++) values[j] = x[(i + j) * step];
        store_bf16(halves, load(values) * gain + shift);
        memcpy(element(y, i, BF16), halves, some * sizeof *halves);
    }
}

#endif
