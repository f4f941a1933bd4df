/* The dot product of bfloat16, with float32 sums. Tensors stay float32 in memory, and a kernel
   rounds a copy of what it is about to multiply. */

#ifndef NETC_BF16_H
#define NETC_BF16_H

#include "../dot_products.h"
#include "product.h"

/* Sets a layer's `multiply` and `narrow`, on a processor for which `has_bf16_dot` holds. */
API void use_bf16_dot(State *state);

#endif
