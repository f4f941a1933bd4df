/* NEON: 32 registers of 4 floats on 64-bit Arm, and 16 on 32-bit Arm. */

#ifndef NETC_NEON_H
#define NETC_NEON_H

#include "../isa.h"

#if NETC_NEON
#include <arm_neon.h>

#define ISA neon
#define LANES_neon 4
#define IN_REGISTER_neon(value) __asm__("" : "+w"(value))

#ifdef __aarch64__
#define NR_neon 4
#define MR_neon(vectors) ((vectors) == 4 ? 5 : (vectors) == 3 ? 6 : 8)
#else
#define NR_neon 2
#define MR_neon(vectors) ((vectors) == 3 ? 3 : (vectors) == 2 ? 5 : 6)
#endif

/* 32-bit NEON takes subnormal numbers for zero, so GCC computes even `a + b` lane by lane, unless
   it is allowed "unsafe" arithmetic. All else that this would allow is forbidden again. */
#define FLUSHING                                                                       \
    optimize("unsafe-math-optimizations", "no-associative-math", "no-reciprocal-math", \
             "signed-zeros", "trapping-math")
#if defined __aarch64__ || defined __clang__
#define TARGET_neon
#elif defined __ARM_NEON
#define TARGET_neon __attribute__((FLUSHING))
#else
#define TARGET_neon __attribute__((FLUSHING, target("fpu=neon")))
#endif

typedef float32x4_t vec;

INLINE vec splat(float x) { return vdupq_n_f32(x); }
INLINE vec vec_max(vec a, vec b) { return vmaxq_f32(a, b); }
INLINE vec vec_min(vec a, vec b) { return vminq_f32(a, b); }
INLINE vec leak(vec x, vec slope) { return vbslq_f32(vcltq_f32(x, splat(0)), x * slope, x); }

INLINE vec mul_add(vec a, vec b, vec c) {
#ifdef __ARM_FEATURE_FMA
    return vfmaq_f32(c, a, b);
#else
    return vmlaq_f32(c, a, b);
#endif
}

INLINE vec square_root(vec x) {
#ifdef __aarch64__
    return vsqrtq_f32(x);
#else /* lane by lane, as a division is */
    return (vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
#endif
}

INLINE vec rough_inverse_root(vec x) {
    vec guess = vrsqrteq_f32(x);
    return guess * vrsqrtsq_f32(x * guess, guess);
}

#undef ISA
#endif
#endif
