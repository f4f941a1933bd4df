/* NEON on 64-bit Arm: 32 registers of 4 floats. */

#ifndef NETC_NEON_H
#define NETC_NEON_H

#include "../isa.h"

#if NETC_NEON
#include <arm_neon.h>

#define ISA neon
#define TARGET_neon
#define LANES_neon 4
#define NR_neon 4
#define MR_neon(vectors) ((vectors) == 4 ? 5 : (vectors) == 3 ? 6 : 8)
#define IN_REGISTER_neon(value) __asm__("" : "+w"(value))

typedef float32x4_t vec;

INLINE vec splat(float x) { return vdupq_n_f32(x); }
INLINE vec mul_add(vec a, vec b, vec c) { return vfmaq_f32(c, a, b); }
INLINE vec vec_max(vec a, vec b) { return vmaxq_f32(a, b); }
INLINE vec vec_min(vec a, vec b) { return vminq_f32(a, b); }
INLINE vec square_root(vec x) { return vsqrtq_f32(x); }
INLINE vec leak(vec x, vec slope) { return vbslq_f32(vcltzq_f32(x), x * slope, x); }

INLINE vec rough_inverse_root(vec x) {
    vec guess = vrsqrteq_f32(x);
    return guess * vrsqrtsq_f32(x * guess, guess);
}

INLINE void store_first(float *y, vec x, int count) {
    y[0] = x[0];
    if (count > 1) y[1] = x[1];
    if (count > 2) y[2] = x[2];
}

#undef ISA
#endif
#endif
