/* The instruction sets, and the macros that make one source serve them all.

   A file of `simd/` is compiled once for each set, by `each_isa.h`. There `SIMD(f)` names that
   set's own `f`, such as `f_avx2`. Plain C reaches it as `DISPATCH(isa, f)`. */

#ifndef NETC_ISA_H
#define NETC_ISA_H

#include "base.h"

/* Every set of the architecture is built, unless -DNETC_AVX512=0 or the like leaves it out. */
#ifndef __x86_64__
#undef NETC_AVX2
#undef NETC_AVX512
#define NETC_AVX2 0
#elif !defined NETC_AVX2
#define NETC_AVX2 1
#endif
#ifndef NETC_AVX512
#define NETC_AVX512 NETC_AVX2
#endif
/* On 32-bit Arm, only GCC builds NEON without being told that the processor has it. */
#if !defined __ARM_NEON && \
    !(defined __ARM_ARCH_7A__ && defined __ARM_FP && defined __linux__ && !defined __clang__)
#undef NETC_NEON
#define NETC_NEON 0
#elif !defined NETC_NEON
#define NETC_NEON 1
#endif
#ifdef __wasm_simd128__
#define NETC_WASM 1
#else
#define NETC_WASM 0
#endif
#if !defined NETC_PORTABLE && defined __ARM_NEON
#define NETC_PORTABLE !NETC_NEON
#elif !defined NETC_PORTABLE
#define NETC_PORTABLE !NETC_WASM
#endif

#if NETC_AVX2
#include <cpuid.h> /* here, since an old one has no guard against being included twice */
#endif

/* The dot products of narrow types, which -DNETC_DOT=0 does without. */
#ifndef NETC_DOT
#define NETC_DOT 1
#endif

/* A compiler that has the header is taken to have an assembler that knows the instruction. */
#if NETC_DOT && __has_include(<avxvnniintrin.h>)
#define BUILDS_AVX_VNNI 1
#else
#define BUILDS_AVX_VNNI 0
#endif
#if NETC_DOT && __has_include(<avx512bf16intrin.h>)
#define BUILDS_BF16_DOT 1
#else
#define BUILDS_BF16_DOT 0
#endif
#if NETC_DOT && defined __aarch64__ && (defined __ARM_FEATURE_DOTPROD || defined __linux__)
#define BUILDS_SDOT 1
#else
#define BUILDS_SDOT 0
#endif

typedef enum { NO_ISA, PORTABLE, WASM, NEON, AVX2, AVX512 } Isa;

/* The best of the sets built that the processor and the operating system support. */
API Isa best_isa(void);
API const char *isa_name(Isa isa);

#if NETC_AVX512
#define IF_AVX512(...) __VA_ARGS__
#else
#define IF_AVX512(...)
#endif
#if NETC_AVX2
#define IF_AVX2(...) __VA_ARGS__
#else
#define IF_AVX2(...)
#endif
#if NETC_NEON
#define IF_NEON(...) __VA_ARGS__
#else
#define IF_NEON(...)
#endif
#if NETC_WASM
#define IF_WASM(...) __VA_ARGS__
#else
#define IF_WASM(...)
#endif
#if NETC_PORTABLE
#define IF_PORTABLE(...) __VA_ARGS__
#else
#define IF_PORTABLE(...)
#endif

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define SIMD(name) JOIN(name##_, ISA)

/* A file that is also compiled for each FORM of the dot product, and each type of SUMS. */
#define FORMED(name) JOIN(JOIN(name##_, FORM), JOIN(_, ISA))
#define TYPED(name) JOIN(JOIN(name##_, SUMS), JOIN(_, ISA))

/* clang-format off */
#define DISPATCH(isa, name) (                           \
    IF_AVX512((isa) == AVX512 ? name##_avx512 :)        \
    IF_AVX2((isa) == AVX2 ? name##_avx2 :)              \
    IF_NEON((isa) == NEON ? name##_neon :)              \
    IF_WASM((isa) == WASM ? name##_wasm :)              \
    IF_PORTABLE((isa) == PORTABLE ? name##_portable :)  \
    0)
/* clang-format on */

/* The functions of vector code. A leaf is where plain C enters it, or keeps a large loop apart. */
#define INLINE static inline SIMD(TARGET) __attribute__((always_inline, unused))
#define LEAF static SIMD(TARGET) __attribute__((noinline, unused))

#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed" /* a loop that stays rolled is still right */
#define UNROLLED_FOR _Pragma("clang loop unroll(full)") for
#else
#define UNROLLED_FOR _Pragma("GCC unroll 32") for
#endif

/* What each file of `isa/` defines. */
#define LANES SIMD(LANES)             /* the floats of a vector */
#define NR SIMD(NR)                   /* the most vectors of filters in the microkernel */
#define MR SIMD(MR)                   /* (vectors): the pixels that it takes with so many */
#define IN_REGISTER SIMD(IN_REGISTER) /* (x): hides from the optimiser where x came from */
#define vec SIMD(vec)
#define splat SIMD(splat)
#define mul_add SIMD(mul_add)
#define vec_max SIMD(vec_max) /* it passes on a NaN in its second operand, as does `vec_min` */
#define vec_min SIMD(vec_min)
#define square_root SIMD(square_root)
#define rough_inverse_root SIMD(rough_inverse_root)
#define leak SIMD(leak)               /* (x, slope): x * slope where x is negative */
#define store_first SIMD(store_first) /* (y, x, count < LANES); only where LANES is over 4 */

#endif
