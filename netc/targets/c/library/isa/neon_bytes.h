/* Bytes on NEON, with and without its dot product. Both multiply signed bytes, so x is centred. */

#ifndef NETC_BYTES_H
#include "../bytes.h"
#elif NETC_NEON

#define ISA neon
#define MR_native_neon MR_neon
#define MR_emulated_neon MR_neon
enum { EXISTS_native_neon = BUILDS_SDOT, OFFSET_native_neon = 128 };
enum { EXISTS_emulated_neon = 1, OFFSET_emulated_neon = 128 };

INLINE ivec widen_bytes(const void *x) {
    uint32_t word;
    memcpy(&word, x, sizeof word);
    return (ivec)vmovl_u16(vget_low_u16(vmovl_u8((uint8x8_t)vdup_n_u32(word))));
}

INLINE vec to_floats(ivec x) { return vcvtq_f32_s32((int32x4_t)x); }
INLINE ivec max_bytes(ivec a, ivec b) { return (ivec)vmaxq_u8((uint8x16_t)a, (uint8x16_t)b); }

INLINE void saturate(void *y, vec x) {
#ifdef __aarch64__
    uint16x4_t halves = vqmovn_u32(vcvtnq_u32_f32(x));
#else /* its conversion only truncates, so the sum rounds */
    vec rounded = vsubq_f32(vaddq_f32(x, splat(0x1.8p23f)), splat(0x1.8p23f));
    uint16x4_t halves = vqmovn_u32(vcvtq_u32_f32(rounded));
#endif
    uint32_t word = vget_lane_u32((uint32x2_t)vqmovn_u16(vcombine_u16(halves, halves)), 0);
    memcpy(y, &word, sizeof word);
}

INLINE ivec SIMD(dot_native)(ivec sums, ivec x, ivec w) {
    x = (ivec)veorq_u8((uint8x16_t)x, vdupq_n_u8(128));
#if BUILDS_SDOT && defined __ARM_FEATURE_DOTPROD
    sums = (ivec)vdotq_s32((int32x4_t)sums, (int8x16_t)x, (int8x16_t)w);
#elif BUILDS_SDOT
    __asm__(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(x), "w"(w));
#endif
    (void)w;
    return sums;
}

/* Two products of magnitudes up to 128 and 127 fit in 16 bits. */
INLINE ivec SIMD(dot_emulated)(ivec sums, ivec x, ivec w) {
    int8x16_t a = (int8x16_t)veorq_u8((uint8x16_t)x, vdupq_n_u8(128)), b = (int8x16_t)w;
    int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b));
    int16x8_t high = vmull_s8(vget_high_s8(a), vget_high_s8(b));
#ifdef __aarch64__
    int16x8_t pairs = vpaddq_s16(low, high);
#else
    int16x8_t pairs = vcombine_s16(vpadd_s16(vget_low_s16(low), vget_high_s16(low)),
                                   vpadd_s16(vget_low_s16(high), vget_high_s16(high)));
#endif
    return (ivec)vpadalq_s16((int32x4_t)sums, pairs);
}

#define MR_native_pairs_neon MR_neon
#define MR_emulated_pairs_neon(vectors) 4
#define dot_native_pairs_neon dot_emulated_pairs_neon
enum { EXISTS_native_pairs_neon = 0, EXISTS_emulated_pairs_neon = 1 };

INLINE hvec widen_pairs(const void *x) { return (hvec)vmovl_u8(vld1_u8(x)); }

INLINE ivec SIMD(dot_emulated_pairs)(ivec sums, ivec x, ivec w) {
    int16x4_t pair = vget_low_s16((int16x8_t)x); /* each word of x is the same */
    int16x4x2_t halves = vuzp_s16(vget_low_s16((int16x8_t)w), vget_high_s16((int16x8_t)w));
    int32x4_t first = vmlal_lane_s16((int32x4_t)sums, halves.val[0], pair, 0);
    return (ivec)vmlal_lane_s16(first, halves.val[1], pair, 1);
}

#undef ISA
#endif
