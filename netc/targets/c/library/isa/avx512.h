/* AVX-512: 32 registers of 16 floats. */

#ifndef NETC_AVX512_H
#define NETC_AVX512_H

#include "../isa.h"

#if NETC_AVX512
#include <immintrin.h>

#define ISA avx512
#define TARGET_avx512 __attribute__((target("avx512f,avx512bw,avx2,fma,bmi")))
#define LANES_avx512 16
#define NR_avx512 4
#define MR_avx512(vectors) ((vectors) == 4 ? 6 : 8)
#define IN_REGISTER_avx512(value) __asm__("" : "+v"(value))

typedef float vec __attribute__((vector_size(64)));

INLINE vec splat(float x) { return _mm512_set1_ps(x); }
INLINE vec mul_add(vec a, vec b, vec c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vec vec_max(vec a, vec b) { return _mm512_max_ps(a, b); }
INLINE vec vec_min(vec a, vec b) { return _mm512_min_ps(a, b); }
INLINE vec square_root(vec x) { return _mm512_sqrt_ps(x); }
INLINE vec rough_inverse_root(vec x) { return _mm512_rsqrt14_ps(x); }

INLINE vec leak(vec x, vec slope) {
    return _mm512_mask_mul_ps(x, _mm512_cmp_ps_mask(x, splat(0), _CMP_LT_OQ), x, slope);
}

INLINE uint64_t SIMD(nonzero_lanes)(vec x) { return _mm512_cmp_ps_mask(x, splat(0), _CMP_NEQ_UQ); }

INLINE void store_first(float *y, vec x, int count) {
    _mm512_mask_storeu_ps(y, (__mmask16)((1u << count) - 1), x);
}

#undef ISA
#endif
#endif
