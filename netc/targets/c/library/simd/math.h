/* Elementary functions of vectors, to a few units in the last place. */

#ifndef ISA
#include "../vector_math.h"
#else

#define magnitude SIMD(magnitude)
#define with_sign_of SIMD(with_sign_of)
#define truth SIMD(truth)
#define maximum SIMD(maximum)
#define minimum SIMD(minimum)
#define two_to_the SIMD(two_to_the)
#define small_to_floats SIMD(small_to_floats)
#define round_down SIMD(round_down)
#define small_growth SIMD(small_growth)
#define exponential SIMD(exponential)
#define logarithm SIMD(logarithm)
#define sigmoid SIMD(sigmoid)
#define hyperbolic_tangent SIMD(hyperbolic_tangent)
#define mish SIMD(mish)
#define power SIMD(power)

INLINE vec magnitude(vec x) { return (vec)((ivec)x & INT32_MAX); }
INLINE vec with_sign_of(vec x, vec other) { return (vec)((ivec)x | ((ivec)other & INT32_MIN)); }
INLINE vec truth(ivec holds) { return (vec)(holds & (ivec)splat(1)); }
INLINE vec maximum(vec a, vec b) { return blend(a != a, a, vec_max(a, b)); }
INLINE vec minimum(vec a, vec b) { return blend(a != a, a, vec_min(a, b)); }
INLINE vec two_to_the(ivec n) { return (vec)((n + 127) << 23); }

/* For magnitudes below 2^22. GCC 8 has no builtin that converts a vector. */
INLINE vec small_to_floats(ivec n) { return (vec)(n + 0x4b400000) - 0x1.8p23f; }

INLINE vec round_down(vec x) {
    ivec has_fraction = magnitude(x) < 0x1p23f;
    vec bounded = blend(has_fraction, x, splat(0));
    vec whole = bounded;
    UNROLLED_FOR (int lane = 0; lane < LANES; lane++) whole[lane] = (float)(int32_t)bounded[lane];
    return blend(has_fraction, whole - truth(whole > bounded), x);
}

/* e^r - 1 for |r| <= ln(2) / 2, by Taylor's series. */
INLINE vec small_growth(vec r) {
    vec sum = mul_add(r, splat(1.0f / 5040), splat(1.0f / 720));
    sum = mul_add(r, sum, splat(1.0f / 120));
    sum = mul_add(r, sum, splat(1.0f / 24));
    sum = mul_add(r, sum, splat(1.0f / 6));
    sum = mul_add(r, sum, splat(0.5f));
    return mul_add(r * r, sum, r);
}

/* e^x = 2^n e^r. The power is applied in halves, so that it can overflow and underflow. */
INLINE vec exponential(vec x) {
    x = vec_min(splat(89), vec_max(splat(-104), x));
    vec shifted = mul_add(x, splat(1.44269504f), splat(0x1.8p23f));
    ivec n = ((ivec)shifted & 0x7fffff) - 0x400000;
    n &= x == x;
    vec whole = small_to_floats(n);
    vec r = mul_add(whole, splat(-1.42860677e-6f), mul_add(whole, splat(-0.693145752f), x));
    return (1 + small_growth(r)) * two_to_the(n >> 1) * two_to_the(n - (n >> 1));
}

/* x = 2^n m with m near 1, and ln(m) = 2 artanh((m - 1) / (m + 1)). */
INLINE vec logarithm(vec x) {
    ivec is_tiny = x < FLT_MIN;
    ivec scaled = (ivec)magnitude(blend(is_tiny, x * 0x1p24f, x)) - 0x3f3504f3;
    vec n = small_to_floats((scaled >> 23) - (is_tiny & 24));
    vec m = (vec)((scaled & 0x7fffff) + 0x3f3504f3);
    vec s = (m - 1) / (m + 1), square = s * s;
    vec sum = mul_add(square, splat(2.0f / 9), splat(2.0f / 7));
    sum = mul_add(square, mul_add(square, sum, splat(2.0f / 5)), splat(2.0f / 3));
    vec y = mul_add(n, splat(0.693147181f), s * mul_add(square, sum, splat(2)));
    y = blend(x > 0, y, blend(x == 0, splat(-INFINITY), splat(NAN)));
    return blend(x == INFINITY, x, y);
}

INLINE vec sigmoid(vec x) { return 1 / (1 + exponential(-x)); }

INLINE vec hyperbolic_tangent(vec x) {
    vec twice = vec_min(splat(40), 2 * magnitude(x));
    vec growth = blend(twice < 0.34f, small_growth(twice), exponential(twice) - 1);
    return with_sign_of(growth / (growth + 2), x);
}

/* x tanh(ln(1 + e^x)) = x n / (n + 2), where n = e^x (e^x + 2). */
INLINE vec mish(vec x) {
    vec e = exponential(vec_min(splat(20), x)), n = e * (e + 2);
    return x * (n / (n + 2));
}

/* `exponent` is a constant, so the branches fold away. */
INLINE vec power(vec x, float exponent) {
    if (exponent == 0) return splat(1);
    vec y = exponential(exponent * logarithm(exponent == floorf(exponent) ? magnitude(x) : x));
    return fabsf(fmodf(exponent, 2)) == 1 ? with_sign_of(y, x) : y;
}

#endif
