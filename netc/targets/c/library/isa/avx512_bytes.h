/* Bytes on AVX-512, with and without VNNI. */

#ifndef NETC_BYTES_H
#include "../bytes.h"
#elif NETC_AVX512

#define ISA avx512
#define MR_native_avx512 MR_avx512
#define MR_emulated_avx512(vectors) ((vectors) == 4 ? 5 : (vectors) == 3 ? 6 : 8)
enum { EXISTS_native_avx512 = NETC_DOT, OFFSET_native_avx512 = 0 };
enum { EXISTS_emulated_avx512 = 1, OFFSET_emulated_avx512 = 0 };

INLINE ivec widen_bytes(const void *x) { return (ivec)_mm512_cvtepu8_epi32(_mm_loadu_si128(x)); }
INLINE vec to_floats(ivec x) { return _mm512_cvtepi32_ps((__m512i)x); }
INLINE ivec max_bytes(ivec a, ivec b) { return (ivec)_mm512_max_epu8((__m512i)a, (__m512i)b); }

INLINE void saturate(void *y, vec x) {
    _mm_storeu_si128(y, _mm512_cvtusepi32_epi8(_mm512_cvtps_epu32(vec_max(x, splat(0)))));
}

INLINE ivec SIMD(dot_native)(ivec sums, ivec x, ivec w) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(w));
    return sums;
}

/* The even and the odd bytes, each widened to 16 bits. */
INLINE ivec SIMD(dot_emulated)(ivec sums, ivec x, ivec w) {
    __m512i even = _mm512_srai_epi16(_mm512_slli_epi16((__m512i)w, 8), 8);
    __m512i odd = _mm512_srai_epi16((__m512i)w, 8);
    sums += (ivec)_mm512_madd_epi16((__m512i)(x & 0x00ff00ff), even);
    IN_REGISTER(sums);
    return sums + (ivec)_mm512_madd_epi16(_mm512_srli_epi16((__m512i)x, 8), odd);
}

#define MR_native_pairs_avx512 MR_avx512
#define MR_emulated_pairs_avx512 MR_avx512
enum { EXISTS_native_pairs_avx512 = EXISTS_native_avx512, EXISTS_emulated_pairs_avx512 = 1 };

INLINE hvec widen_pairs(const void *x) { return (hvec)_mm512_cvtepu8_epi16(_mm256_loadu_si256(x)); }

INLINE ivec SIMD(dot_native_pairs)(ivec sums, ivec x, ivec w) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(w));
    return sums;
}

INLINE ivec SIMD(dot_emulated_pairs)(ivec sums, ivec x, ivec w) {
    sums = (ivec)((uvec)sums + (uvec)_mm512_madd_epi16((__m512i)x, (__m512i)w));
    IN_REGISTER(sums);
    return sums;
}

#undef ISA
#endif
