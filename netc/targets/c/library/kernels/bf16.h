/* The dot product of bfloat16, with float32 sums. Tensors stay float32 in memory, and a kernel
   rounds what it is about to multiply, as it stages that. */

#ifndef NETC_BF16_H
#define NETC_BF16_H

#include "../dot_products.h"
#include "product.h"

/* Sets a layer's `multiply`, `narrow` and `convert_line`, on a processor for which `has_bf16_dot`
 * holds. */
API void use_bf16_dot(State *state);

#endif
