/* Whether the processor has the dot products of narrow types. -DNETC_DOT=0 does without them.

   The kernels write these instructions as assembly: GCC copies a register around each intrinsic. */

#ifndef NETC_DOT_PRODUCTS_H
#define NETC_DOT_PRODUCTS_H

#include "isa.h"

#ifndef NETC_DOT
#define NETC_DOT 1
#endif

/* A compiler that has the header is taken to have an assembler that knows the instruction. */
#if NETC_DOT && __has_include(<avxvnniintrin.h>)
#define BUILDS_AVX_VNNI 1
#else
#define BUILDS_AVX_VNNI 0
#endif
#if NETC_DOT && __has_include(<avx512bf16intrin.h>)
#define BUILDS_BF16_DOT 1
#else
#define BUILDS_BF16_DOT 0
#endif
#if NETC_DOT && defined __aarch64__ && (defined __ARM_FEATURE_DOTPROD || defined __linux__)
#define BUILDS_SDOT 1
#else
#define BUILDS_SDOT 0
#endif

API int has_byte_dot(Isa isa);
API int has_bf16_dot(Isa isa);

#endif
