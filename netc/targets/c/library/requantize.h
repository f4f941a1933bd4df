/* The end of each kernel that has integer sums in registers. */

#ifndef NETC_REQUANTIZE_H
#define NETC_REQUANTIZE_H

#include "bytes.h"
#include "epilogue.h"

/* What the form of the dot product that a layer runs on takes off each input. */
HELPER int input_offset(Isa isa) { return has_byte_dot(isa) ? DISPATCH(isa, OFFSET_native) : DISPATCH(isa, OFFSET_emulated); }

#define SIMD_SOURCE "simd/requantize.h"
#include "each_isa.h"

#endif
