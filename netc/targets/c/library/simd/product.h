/* The microkernel: sums for MR pixels by NR vectors of filters, held in registers.

   A step multiplies one 32-bit word of each pixel: a float, two bfloat16 or four bytes. FORM names
   the dot product that does so, and SUMS the type that it gives. */

#ifndef ISA
#include "../kernels/product.c"
#else

#define requests FORMED(requests)
#define microkernel FORMED(microkernel)
#define multiply_panel FORMED(multiply_panel)
#define multiply_1 FORMED(multiply_1)
#define multiply_2 FORMED(multiply_2)
#define multiply_3 FORMED(multiply_3)
#define multiply_4 FORMED(multiply_4)

/* Each step of the microkernel also asks for a little of the next panel, which may be far from the
   cache. With so many requests in a step, two calls miss no line of it. */
INLINE int requests(int vectors) { return vectors > 1 ? (vectors * LANES + 31) / 32 : 0; }

INLINE void microkernel(const Product *p, int rows, int vectors, Int pixel, int filter,
                        const int32_t *weights, uintptr_t ahead, Int pace) {
    TYPED(Sum) sums[MAX_SUMS];
    const char *x[8];
    TYPED(start)(sums, rows, vectors, &p->out, filter);
    UNROLLED_FOR (int m = 0; m < rows; m++) {
        x[m] = (const char *)p->x + p->rows[pixel + m];
        __asm__("" : "+r"(x[m])); /* or else the base is added again at each step */
    }
    const Int *tap = p->taps, *end = tap + p->depth;
    do {
        TYPED(Sum) w[4];
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            w[v] = (TYPED(Sum))load_words(weights + v * LANES);
        Int offset = *tap;
        UNROLLED_FOR (int m = 0; m < rows; m++) {
            TYPED(Sum) factor = TYPED(broadcast)(x[m] + offset);
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                sums[m * vectors + v] = FORMED(dot)(sums[m * vectors + v], factor, w[v]);
        }
        weights += vectors * LANES;
        UNROLLED_FOR (int i = 0; i < requests(vectors); i++)
            __builtin_prefetch((const void *)(ahead += pace), 0, 2);
    } while (++tap < end);
    EACH_SUM (i) IN_REGISTER(sums[i]); /* or else GCC copies each sum at each step */
    TYPED(finish)(sums, rows, vectors, &p->out, pixel, filter);
}

/* Three heights make up nearly any count of pixels. A last one that is too tall steps back over
   pixels that are done, and writes the same values again. */
INLINE void multiply_panel(const Product *p, int vectors, int filter, const int32_t *weights) {
    const int tall = FORMED(MR)(vectors), low = tall - 2, bytes = vectors * LANES * sizeof *weights;
    Int count = p->count, pixel = 0, shares = max(ceil_div(count, tall) * requests(vectors), 1);
    Int pace = shares < bytes ? (bytes - 1) / (int)shares + 1 : 1;
    Int stride = pace * requests(vectors) * p->depth;
    uintptr_t ahead = (uintptr_t)weights + (Int)p->depth * bytes;
    for (; count - pixel >= tall + low || count - pixel == tall; pixel += tall, ahead += stride)
        microkernel(p, tall, vectors, pixel, filter, weights, ahead, pace);
    for (; count >= low && pixel < count; pixel += low, ahead += stride) {
        if (count - pixel == tall - 1) {
            microkernel(p, tall - 1, vectors, pixel, filter, weights, ahead, pace);
            return;
        }
        microkernel(p, low, vectors, min(pixel, count - low), filter, weights, ahead, pace);
    }
    for (; pixel < count; pixel++) microkernel(p, 1, vectors, pixel, filter, weights, ahead, pace);
}

LEAF void multiply_1(const Product *p, int f, const int32_t *w) { multiply_panel(p, 1, f, w); }
LEAF void multiply_2(const Product *p, int f, const int32_t *w) { multiply_panel(p, 2, f, w); }
LEAF void multiply_3(const Product *p, int f, const int32_t *w) { multiply_panel(p, 3, f, w); }
#if NR == 4
LEAF void multiply_4(const Product *p, int f, const int32_t *w) { multiply_panel(p, 4, f, w); }
#endif

LEAF void FORMED(multiply)(const Product *p) {
    if (!FORMED(EXISTS)) return;
    assert(p->depth > 0 && p->first % FILTER_BLOCK == 0 && p->end <= p->out.writable);
    const int32_t *weights = p->weights;
    for (int filter = p->first, vectors; filter < p->end; filter += vectors * LANES) {
        vectors = panel_vectors(filter, p->end, LANES, NR);
        if (vectors == 1) multiply_1(p, filter, weights);
        if (vectors == 2) multiply_2(p, filter, weights);
        if (vectors == 3) multiply_3(p, filter, weights);
#if NR == 4
        if (vectors == 4) multiply_4(p, filter, weights);
#endif
        weights += (Int)p->depth * vectors * LANES;
    }
}

#endif
