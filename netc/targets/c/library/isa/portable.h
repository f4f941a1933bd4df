/* Any processor: the compiler maps vectors of 4 floats to what it has. */

#ifndef NETC_PORTABLE_H
#define NETC_PORTABLE_H

#include "../isa.h"

#if NETC_PORTABLE
#define ISA portable
#define TARGET_portable
#define LANES_portable 4
#define NR_portable 2
#define MR_portable(vectors) ((vectors) == 3 ? 3 : 4)
#define IN_REGISTER_portable(value) (void)(value)

typedef float vec __attribute__((vector_size(16)));
typedef int32_t bits_portable __attribute__((vector_size(16)));

INLINE vec either_portable(bits_portable is_first, vec a, vec b) {
    return (vec)((is_first & (bits_portable)a) | (~is_first & (bits_portable)b));
}

INLINE vec splat(float x) { return (vec){x, x, x, x}; }
INLINE vec mul_add(vec a, vec b, vec c) { return a * b + c; }
INLINE vec vec_max(vec a, vec b) { return either_portable(a > b, a, b); }
INLINE vec vec_min(vec a, vec b) { return either_portable(a < b, a, b); }
INLINE vec square_root(vec x) { return (vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }
INLINE vec rough_inverse_root(vec x) { return 1 / square_root(x); }
INLINE vec leak(vec x, vec slope) { return either_portable(x < 0, x * slope, x); }

#undef ISA
#endif
#endif
