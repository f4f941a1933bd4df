/* AVX2 with FMA: 16 registers of 8 floats. */

#ifndef NETC_AVX2_H
#define NETC_AVX2_H

#include "../isa.h"

#if NETC_AVX2
#include <immintrin.h>

/* On Windows, GCC stores vectors on the stack as if it had aligned it for them (its bug 54412).
   So the assembler is told to take each aligned move for an unaligned one, which is as fast. */
#if defined _WIN32 && !defined __clang__
#define UNALIGN(aligned, unaligned) \
    ".macro " aligned " operands:vararg\n" unaligned " \\operands\n.endm\n"
__asm__(".ifndef .Lunaligned\n.set .Lunaligned, 1\n" UNALIGN("vmovaps", "vmovups")
            UNALIGN("vmovapd", "vmovupd") UNALIGN("vmovdqa", "vmovdqu")
                UNALIGN("vmovdqa32", "vmovdqu32") UNALIGN("vmovdqa64", "vmovdqu64") ".endif");
#endif

#define ISA avx2
#define TARGET_avx2 __attribute__((target("avx2,fma,bmi")))
#define LANES_avx2 8
#define NR_avx2 2
#define MR_avx2(vectors) ((vectors) == 3 ? 4 : (vectors) == 2 ? 6 : 8)
#define IN_REGISTER_avx2(value) __asm__("" : "+x"(value))

typedef float vec __attribute__((vector_size(32)));

INLINE vec splat(float x) { return _mm256_set1_ps(x); }
INLINE vec mul_add(vec a, vec b, vec c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vec vec_max(vec a, vec b) { return _mm256_max_ps(a, b); }
INLINE vec vec_min(vec a, vec b) { return _mm256_min_ps(a, b); }
INLINE vec square_root(vec x) { return _mm256_sqrt_ps(x); }
INLINE vec rough_inverse_root(vec x) { return _mm256_rsqrt_ps(x); }
INLINE vec leak(vec x, vec slope) { return _mm256_blendv_ps(x, x * slope, x); }

INLINE uint64_t SIMD(nonzero_lanes)(vec x) {
    return (unsigned)_mm256_movemask_ps(_mm256_cmp_ps(x, splat(0), _CMP_NEQ_UQ));
}

/* In pieces, since a masked store takes dozens of cycles on AMD's processors. */
INLINE void store_first(float *y, vec x, int count) {
    __m128 rest = _mm256_castps256_ps128(x);
    if (count & 4) {
        _mm_storeu_ps(y, rest);
        rest = _mm256_extractf128_ps(x, 1);
        y += 4;
    }
    if (count & 2) {
        memcpy(y, &rest, 2 * sizeof(float));
        rest = _mm_movehl_ps(rest, rest);
        y += 2;
    }
    if (count & 1) _mm_store_ss(y, rest);
}

#undef ISA
#endif
#endif
