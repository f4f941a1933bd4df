/* Whether the processor has the dot products of narrow types.

   The kernels write these instructions as assembly: GCC copies a register around each intrinsic. */

#ifndef NETC_DOT_PRODUCTS_H
#define NETC_DOT_PRODUCTS_H

#include "isa.h"

API int has_byte_dot(Isa isa);
API int has_bf16_dot(Isa isa);

#endif
