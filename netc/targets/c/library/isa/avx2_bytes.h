/* Bytes on AVX2, with and without AVX-VNNI. */

#ifndef NETC_BYTES_H
#include "../bytes.h"
#elif NETC_AVX2

#define ISA avx2
#define MR_native_avx2 MR_avx2
#define MR_emulated_avx2(vectors) ((vectors) == 3 ? 3 : (vectors) == 2 ? 4 : 6)
enum { EXISTS_native_avx2 = BUILDS_AVX_VNNI, OFFSET_native_avx2 = 0 };
enum { EXISTS_emulated_avx2 = 1, OFFSET_emulated_avx2 = 128 };

INLINE ivec widen_bytes(const void *x) { return (ivec)_mm256_cvtepu8_epi32(_mm_loadl_epi64(x)); }
INLINE vec to_floats(ivec x) { return _mm256_cvtepi32_ps((__m256i)x); }
INLINE ivec max_bytes(ivec a, ivec b) { return (ivec)_mm256_max_epu8((__m256i)a, (__m256i)b); }

INLINE void saturate(void *y, vec x) {
    __m256i words = _mm256_cvtps_epi32(vec_min(splat(255), x)); /* NaN becomes INT32_MIN */
    __m128i low = _mm256_castsi256_si128(words), high = _mm256_extracti128_si256(words, 1);
    __m128i halves = _mm_packs_epi32(low, high);
    _mm_storel_epi64(y, _mm_packus_epi16(halves, halves));
}

INLINE ivec SIMD(dot_native)(ivec sums, ivec x, ivec w) {
    if (BUILDS_AVX_VNNI) __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(x), "x"(w));
    return sums;
}

/* vpmaddubsw saturates at 16 bits, which two products of magnitudes up to 128 and 127 never reach.
   So x is centred, and gives its sign to w. */
INLINE ivec SIMD(dot_emulated)(ivec sums, ivec x, ivec w) {
    __m256i centred = (__m256i)x ^ _mm256_set1_epi8(-128);
    __m256i pairs =
        _mm256_maddubs_epi16(_mm256_abs_epi8(centred), _mm256_sign_epi8((__m256i)w, centred));
    sums += (ivec)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
    IN_REGISTER(sums);
    return sums;
}

#define MR_native_pairs_avx2 MR_avx2
#define MR_emulated_pairs_avx2(vectors) ((vectors) == 3 ? 3 : (vectors) == 2 ? 6 : 8)
enum { EXISTS_native_pairs_avx2 = EXISTS_native_avx2, EXISTS_emulated_pairs_avx2 = 1 };

INLINE hvec widen_pairs(const void *x) { return (hvec)_mm256_cvtepu8_epi16(_mm_loadu_si128(x)); }

INLINE ivec SIMD(dot_native_pairs)(ivec sums, ivec x, ivec w) {
    if (BUILDS_AVX_VNNI) __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(x), "x"(w));
    return sums;
}

INLINE ivec SIMD(dot_emulated_pairs)(ivec sums, ivec x, ivec w) {
    sums = (ivec)((uvec)sums + (uvec)_mm256_madd_epi16((__m256i)x, (__m256i)w));
    IN_REGISTER(sums);
    return sums;
}

#undef ISA
#endif
