/* The end of each kernel that has sums in registers: bias, residual, activation and store. */

#ifndef NETC_EPILOGUE_H
#define NETC_EPILOGUE_H

#include "layer.h"
#include "vectors.h"

enum { MAX_SUMS = 24 };

/* For an array of sums that has `vectors` for each of `rows` pixels. */
#define EACH_SUM(i) UNROLLED_FOR (int i = 0; i < rows * vectors; i++)
#define COLUMN (i % vectors * LANES)

#define SIMD_SOURCE "simd/epilogue.h"
#include "each_isa.h"

#endif
