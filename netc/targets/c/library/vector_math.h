/* Elementary functions of vectors, for the kernels and a model's elementwise functions. */

#ifndef NETC_VECTOR_MATH_H
#define NETC_VECTOR_MATH_H

#include "vectors.h"

#define SIMD_SOURCE "simd/math.h"
#include "each_isa.h"

#endif
