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
        for (int c = 0; c < channels; c += 32) {
            __m512i halves;
            __asm__("vcvtne2ps2bf16 %2, %1, %0"
                    : "=v"(halves)
                    : "v"(load(x + c + 16)), "v"(load(x + c)));
            if (channels - c < 32)
                halves = _mm512_maskz_mov_epi16((1u << (channels - c)) - 1, halves);
            _mm512_storeu_si512(y + c, halves);
        }
}

#endif
