/* WebAssembly's SIMD: vectors of 4 floats. An engine on x86 has 14 registers for them. */

#ifndef NETC_WASM_H
#define NETC_WASM_H

#include "../isa.h"

#if NETC_WASM
#include <wasm_simd128.h>

#define ISA wasm
#define TARGET_wasm
#define LANES_wasm 4
#define NR_wasm 2
#define MR_wasm(vectors) ((vectors) == 3 ? 3 : (vectors) == 2 ? 4 : 6)
#define IN_REGISTER_wasm(value) (void)(value)

typedef float vec __attribute__((vector_size(16)));

INLINE vec splat(float x) { return (vec)wasm_f32x4_splat(x); }
INLINE vec square_root(vec x) { return (vec)wasm_f32x4_sqrt((v128_t)x); }
INLINE vec rough_inverse_root(vec x) { return 1 / square_root(x); }

/* These are one instruction on x86, where `max` and `min` are eight. */
INLINE vec vec_max(vec a, vec b) { return (vec)wasm_f32x4_pmax((v128_t)b, (v128_t)a); }
INLINE vec vec_min(vec a, vec b) { return (vec)wasm_f32x4_pmin((v128_t)b, (v128_t)a); }

INLINE vec mul_add(vec a, vec b, vec c) {
#ifdef __wasm_relaxed_simd__
    return __builtin_wasm_relaxed_madd_f32x4(a, b, c);
#else
    return a * b + c;
#endif
}

INLINE vec leak(vec x, vec slope) {
    return (vec)wasm_v128_bitselect((v128_t)(x * slope), (v128_t)x, x < 0);
}

#undef ISA
#endif
#endif
