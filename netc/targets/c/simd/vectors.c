/* What all vector code uses. `larger` and `smaller` pass on a NaN in their second operand. */

typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef float unaligned __attribute__((vector_size(4 * LANES), aligned(4)));

INLINE vec load(const float *x) { return (vec)*(const unaligned *)x; }
INLINE void store(float *y, vec x) { *(unaligned *)y = (unaligned)x; }

INLINE void store_some(float *y, vec x, int room) {
    if (room >= LANES)
        store(y, x);
    else if (room > 0)
        store_first(y, x, room);
}

/* `a` in the lanes where a comparison holds, and `b` in the others. */
INLINE vec choose(ivec holds, vec a, vec b) {
    return (vec)((holds & (ivec)a) | (~holds & (ivec)b));
}

LEAF void copy(const Span *span) {
    Span s = *span;
    for (Int i = 0; i < s.count; i++, s.x += s.x_stride, s.y += s.y_stride)
        for (int c = s.first; c < s.end; c += LANES) store_some(s.y + c, load(s.x + c), s.room - c);
}

LEAF int has_nan(const float *x, Int count) {
    ivec found = {0};
    Int i = 0;
    for (; i + LANES <= count; i += LANES) found |= (ivec)(load(x + i) != load(x + i));
    int any = 0;
    for (; i < count; i++) any |= x[i] != x[i];
    for (int lane = 0; lane < LANES; lane++) any |= found[lane];
    return any;
}
