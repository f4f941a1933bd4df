/* What every part needs. */

#include <float.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the weights are little-endian"
#endif

/* Every instruction set of the architecture is built, and `open` picks the best that the processor
   has. -DNETC_AVX512=0 and the like leave one out. */
#ifdef __x86_64__
#include <immintrin.h>
#else
#define NETC_AVX512 0
#define NETC_AVX2 0
#endif
#ifdef __aarch64__
#include <arm_neon.h>
#else
#define NETC_NEON 0
#endif
#ifndef NETC_AVX2
#define NETC_AVX2 1
#endif
#ifndef NETC_AVX512
#define NETC_AVX512 NETC_AVX2
#endif
#ifndef NETC_NEON
#define NETC_NEON 1
#endif
#ifndef NETC_PORTABLE
#define NETC_PORTABLE !NETC_NEON
#endif

/* A function that a model may well not call. */
#define HELPER static inline __attribute__((unused))

/* The functions of the vector code, for the instruction set that TARGET names at the time. */
#define INLINE static inline TARGET __attribute__((always_inline, unused))
#define LEAF static TARGET __attribute__((noinline, unused))

#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif

#define TRY(call)                   \
    do {                            \
        int failure = (call);       \
        if (failure) return failure; \
    } while (0)

/* In the order of the public statuses. */
enum {
    OK,
    BAD_ARGUMENT,
    NO_MEMORY,
    NO_THREADS,
    UNREADABLE,
    DAMAGED,
    FOREIGN,
    BAD_SHAPE,
    BAD_VALUE
};

typedef ptrdiff_t Int;

HELPER Int least(Int a, Int b) { return a < b ? a : b; }
HELPER Int most(Int a, Int b) { return a > b ? a : b; }
HELPER Int ceil_div(Int a, Int b) { return (a + b - 1) / b; }
HELPER Int round_up(Int a, Int b) { return ceil_div(a, b) * b; }

/* A divisor of 0 comes only from an empty tensor, whose other sizes then count for nothing. */
HELPER int64_t floor_div(int64_t a, int64_t b) {
    return b ? a / b - (a % b != 0 && (a < 0) != (b < 0)) : 0;
}

/* A product of sizes that have not been checked yet. It stops growing far beyond any memory. */
HELPER int64_t times(int64_t a, int64_t b) {
    double product = (double)a * (double)b;
    return fabs(product) < 0x1p56 ? a * b : (int64_t)copysign(0x1p56, product);
}
