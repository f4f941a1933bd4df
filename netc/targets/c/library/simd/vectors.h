/* Loads, stores and blends. */

#ifndef ISA
#include "../vectors.h"
#else

#define ivec SIMD(ivec)
#define unaligned SIMD(unaligned)
#define load SIMD(load)
#define store SIMD(store)
#define store_some SIMD(store_some)
#define blend SIMD(blend)

typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef float unaligned __attribute__((vector_size(4 * LANES), aligned(4)));

INLINE vec load(const float *x) { return (vec) * (const unaligned *)x; }
INLINE void store(float *y, vec x) { *(unaligned *)y = (unaligned)x; }

INLINE void store_some(float *y, vec x, int writable) {
    if (writable >= LANES)
        store(y, x);
    else if (writable > 0)
        store_first(y, x, writable);
}

/* `a` in the lanes where a comparison holds, and `b` in the others. */
INLINE vec blend(ivec holds, vec a, vec b) { return (vec)((holds & (ivec)a) | (~holds & (ivec)b)); }

#endif
