/* Bytes on any processor. */

#ifndef NETC_BYTES_H
#include "../bytes.h"
#elif NETC_PORTABLE

#define ISA portable
#define MR_native_portable MR_portable
#define MR_emulated_portable(vectors) 3
#define dot_native_portable dot_emulated_portable
enum { EXISTS_native_portable = 0, OFFSET_native_portable = 0 };
enum { EXISTS_emulated_portable = 1, OFFSET_emulated_portable = 0 };

INLINE ivec widen_bytes(const void *x) {
    const uint8_t *bytes = x;
    return (ivec){bytes[0], bytes[1], bytes[2], bytes[3]};
}

INLINE vec to_floats(ivec x) { return (vec){(float)x[0], (float)x[1], (float)x[2], (float)x[3]}; }

INLINE ivec max_bytes(ivec a, ivec b) {
    typedef uint8_t Bytes __attribute__((vector_size(16)));
    return (ivec)blend((ivec)((Bytes)a > (Bytes)b), (vec)a, (vec)b);
}

INLINE void saturate(void *y, vec x) {
    ivec rounded = (ivec)(vec_min(vec_max(x, splat(0)), splat(255)) + 0x1p23f);
    for (int lane = 0; lane < LANES; lane++) ((uint8_t *)y)[lane] = (uint8_t)rounded[lane];
}

/* The even and the odd bytes, each widened to 16 bits, which hold one product. */
INLINE ivec SIMD(dot_emulated)(ivec sums, ivec x, ivec w) {
    typedef int16_t Halves __attribute__((vector_size(16)));
    typedef uint16_t Unsigned __attribute__((vector_size(16)));
    ivec even = (ivec)((Halves)(x & 0x00ff00ff) * ((Halves)((Unsigned)w << 8) >> 8));
    ivec odd = (ivec)((Halves)((Unsigned)x >> 8) * ((Halves)w >> 8));
    return sums + signed_bits(even, 0, 16) + (even >> 16) + signed_bits(odd, 0, 16) + (odd >> 16);
}

#define MR_native_pairs_portable MR_portable
#define MR_emulated_pairs_portable(vectors) 3
#define dot_native_pairs_portable dot_emulated_pairs_portable
enum { EXISTS_native_pairs_portable = 0, EXISTS_emulated_pairs_portable = 1 };

INLINE hvec widen_pairs(const void *x) {
    const uint8_t *b = x;
    return (hvec){b[0], b[1], b[2], b[3], b[4], b[5], b[6], b[7]};
}

INLINE ivec SIMD(dot_emulated_pairs)(ivec sums, ivec x, ivec w) {
    ivec low = signed_bits(x, 0, 16) * signed_bits(w, 0, 16), high = (x >> 16) * (w >> 16);
    return (ivec)((uvec)sums + (uvec)low + (uvec)high);
}

#undef ISA
#endif
