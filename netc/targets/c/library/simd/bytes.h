/* Loads and stores bytes as floats. */

#ifndef ISA
#include "../bytes.h"
#else

#define load_bytes SIMD(load_bytes)
#define store_bytes SIMD(store_bytes)

INLINE vec load_bytes(const uint8_t *x) { return to_floats(widen_bytes(x)); }

INLINE void store_bytes(uint8_t *y, vec x, int writable) {
    if (__builtin_expect(writable >= LANES, 1)) {
        saturate(y, x);
    } else if (writable > 0) {
        uint8_t all[LANES];
        saturate(all, x);
        copy_few_bytes(y, all, writable, LANES);
    }
}

#endif
