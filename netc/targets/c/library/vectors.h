/* The vectors of each instruction set, with their loads and stores. */

#ifndef NETC_VECTORS_H
#define NETC_VECTORS_H

#include "isa/avx2.h"
#include "isa/avx512.h"
#include "isa/neon.h"
#include "isa/portable.h"
#include "isa/wasm.h"

#define SIMD_SOURCE "simd/vectors.h"
#include "each_isa.h"

#endif
