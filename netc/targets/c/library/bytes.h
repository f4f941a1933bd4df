/* Vectors of 8-bit values. Each instruction set has a file `isa/NAME_bytes.h` that defines:

   widen_bytes(x)        LANES bytes, as an ivec
   widen_pairs(x)        2 * LANES bytes, as an hvec of 16 bits each
   to_floats(x)          an ivec as a vec
   saturate(y, x)        writes LANES bytes: rounded half to even, clipped, and 0 for NaN
   max_bytes(a, b)       the maxima of 4 * LANES bytes
   dot_FORM(sums, x, w)  adds to each lane the four products of (x - OFFSET_FORM) and w. Here x is
                         unsigned, w is from -127 to 127, and nothing saturates
   dot_FORM_pairs(...)   the same for two products of signed 16 bits, which wraps around

   FORM is `native`, for the processor's own dot product, or `emulated`. Each also has MR_FORM, and
   EXISTS_FORM says whether it is built. */

#ifndef NETC_BYTES_H
#define NETC_BYTES_H

#include "dot_products.h"
#include "vectors.h"

#define widen_bytes SIMD(widen_bytes)
#define widen_pairs SIMD(widen_pairs)
#define to_floats SIMD(to_floats)
#define saturate SIMD(saturate)
#define max_bytes SIMD(max_bytes)

#include "isa/avx2_bytes.h"
#include "isa/avx512_bytes.h"
#include "isa/neon_bytes.h"
#include "isa/portable_bytes.h"
#include "isa/wasm_bytes.h"

/* Copies fewer than `limit` bytes, a power of two, in pieces of constant sizes. */
HELPER void copy_few_bytes(uint8_t *y, const uint8_t *x, int count, int limit) {
    UNROLLED_FOR (int piece = 32; piece; piece /= 2) {
        if (piece >= limit || !(count & piece)) continue;
        memcpy(y, x, piece);
        y += piece, x += piece;
    }
}

#define SIMD_SOURCE "simd/bytes.h"
#include "each_isa.h"

#endif
