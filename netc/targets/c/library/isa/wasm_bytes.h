/* Bytes in WebAssembly, whose dot product takes 16 bits. */

#ifndef NETC_BYTES_H
#include "../bytes.h"
#elif NETC_WASM

#define ISA wasm
#define MR_native_wasm MR_wasm
#define MR_emulated_wasm(vectors) ((vectors) == 1 ? 6 : 3)
#define dot_native_wasm dot_emulated_wasm
enum { EXISTS_native_wasm = 0, OFFSET_native_wasm = 0 };
enum { EXISTS_emulated_wasm = 1, OFFSET_emulated_wasm = 0 };

INLINE ivec widen_bytes(const void *x) {
    return wasm_u32x4_extend_low_u16x8(wasm_u16x8_extend_low_u8x16(wasm_v128_load32_zero(x)));
}

INLINE vec to_floats(ivec x) { return (vec)wasm_f32x4_convert_i32x4(x); }
INLINE ivec max_bytes(ivec a, ivec b) { return wasm_u8x16_max(a, b); }

/* The sum leaves the rounded value in the lowest byte of each lane. */
INLINE void saturate(void *y, vec x) {
    v128_t rounded = (v128_t)(vec_min(vec_max(x, splat(0)), splat(255)) + 0x1p23f);
    v128_t lowest = wasm_i8x16_swizzle(rounded, wasm_i32x4_const_splat(0x0c080400));
    wasm_v128_store32_lane(y, lowest, 0);
}

/* The even and the odd bytes, each widened to 16 bits. */
INLINE ivec SIMD(dot_emulated)(ivec sums, ivec x, ivec w) {
    ivec even = wasm_i32x4_dot_i16x8(x & 0x00ff00ff, wasm_i16x8_shr(wasm_i16x8_shl(w, 8), 8));
    return sums + even + wasm_i32x4_dot_i16x8(wasm_u16x8_shr(x, 8), wasm_i16x8_shr(w, 8));
}

#define MR_native_pairs_wasm MR_wasm
#define MR_emulated_pairs_wasm MR_wasm
#define dot_native_pairs_wasm dot_emulated_pairs_wasm
enum { EXISTS_native_pairs_wasm = 0, EXISTS_emulated_pairs_wasm = 1 };

INLINE hvec widen_pairs(const void *x) { return (hvec)wasm_u16x8_load8x8(x); }

INLINE ivec SIMD(dot_emulated_pairs)(ivec sums, ivec x, ivec w) {
    return wasm_i32x4_add(sums, wasm_i32x4_dot_i16x8(x, w));
}

#undef ISA
#endif
