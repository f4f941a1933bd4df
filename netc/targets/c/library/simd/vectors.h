/* Loads, stores and blends. */

#ifndef ISA
#include "../vectors.h"
#else

#define ivec SIMD(ivec)
#define uvec SIMD(uvec)
#define hvec SIMD(hvec)
#define unaligned SIMD(unaligned)
#define load SIMD(load)
#define store SIMD(store)
#define load_words SIMD(load_words)
#define store_words SIMD(store_words)
#define signed_bits SIMD(signed_bits)
#define store_some SIMD(store_some)
#define store_bf16 SIMD(store_bf16)
#define blend SIMD(blend)

typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));
typedef uint16_t hvec __attribute__((vector_size(4 * LANES)));
typedef float unaligned __attribute__((vector_size(4 * LANES), aligned(4)));

INLINE vec load(const float *x) { return (vec) * (const unaligned *)x; }
INLINE void store(float *y, vec x) { *(unaligned *)y = (unaligned)x; }

#define loose_words SIMD(loose_words)
typedef int32_t loose_words __attribute__((vector_size(4 * LANES), aligned(1), may_alias));

INLINE ivec load_words(const void *x) { return *(const loose_words *)x; }
INLINE void store_words(void *y, ivec x) { *(loose_words *)y = x; }

/* The signed number in `count` bits of each word, from bit `first` on. */
INLINE ivec signed_bits(ivec x, int first, int count) {
    return (ivec)((uvec)x << (32 - first - count)) >> (32 - count);
}

#if LANES == 4 /* wider vectors have a masked store of their own */
INLINE void store_first(float *y, vec x, int count) {
    y[0] = x[0];
    if (count > 1) y[1] = x[1];
    if (count > 2) y[2] = x[2];
}
#endif

INLINE void store_some(float *y, vec x, int writable) {
    if (writable >= LANES)
        store(y, x);
    else if (writable > 0)
        store_first(y, x, writable);
}

/* Stores a whole vector rounded to bfloat16. Only a processor with that dot product calls it. */
INLINE void store_bf16(void *y, vec x) {
#if LANES == 16 && BUILDS_BF16_DOT
    __m256i halves;
    __asm__("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(x));
    _mm256_storeu_si256(y, halves);
#endif
    (void)y, (void)x;
}

/* `a` in the lanes where a comparison holds, and `b` in the others. */
INLINE vec blend(ivec holds, vec a, vec b) { return (vec)((holds & (ivec)a) | (~holds & (ivec)b)); }

#endif
