/* NEON on 64-bit Arm: 32 registers of 4 floats. */

#define TARGET
#define LANES 4
#define PANEL 4
#define TILE_ROWS(vectors) ((vectors) == 4 ? 5 : (vectors) == 3 ? 6 : 8)
#define IN_REGISTER(value) __asm__("" : "+w"(value))

typedef float32x4_t vec;

INLINE vec splat(float x) { return vdupq_n_f32(x); }
INLINE vec mul_add(vec a, vec b, vec c) { return vfmaq_f32(c, a, b); }
INLINE vec larger(vec a, vec b) { return vmaxq_f32(a, b); }
INLINE vec smaller(vec a, vec b) { return vminq_f32(a, b); }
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
