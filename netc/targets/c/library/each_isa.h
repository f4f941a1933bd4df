/* Compiles the file that SIMD_SOURCE names once for each instruction set. */

#ifdef SIMD_SOURCE
#if NETC_AVX512
#define ISA avx512
#include SIMD_SOURCE
#undef ISA
#endif
#if NETC_AVX2
#define ISA avx2
#include SIMD_SOURCE
#undef ISA
#endif
#if NETC_NEON
#define ISA neon
#include SIMD_SOURCE
#undef ISA
#endif
#if NETC_WASM
#define ISA wasm
#include SIMD_SOURCE
#undef ISA
#endif
#if NETC_PORTABLE
#define ISA portable
#include SIMD_SOURCE
#undef ISA
#endif
#undef SIMD_SOURCE
#endif
