/* Linkage, statuses, element types and integer arithmetic, for every file of the library. */

#ifndef NETC_BASE_H
#define NETC_BASE_H

#ifdef __cplusplus
#error "this is C, not C++: build it with a C compiler, and include only its header from C++"
#endif
#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the weights are little-endian"
#endif

#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE /* POSIX, which a strict -std=c11 would hide */
#endif
#ifndef NOMINMAX
#define NOMINMAX /* or Windows makes macros of min and max */
#endif

#if !defined __clang__ && __GNUC__ < 12 /* it misjudges nested designated initialisers */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#endif

#include <assert.h>
#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* API marks what one file of the library gives to others. In a single file that stays private,
   so that several models link into one program. */
#ifdef NETC_SINGLE_FILE
#define API static __attribute__((unused))
#else
#define API
#endif
#define HELPER static inline __attribute__((unused))

#define TRY(call)                    \
    do {                             \
        int failure = (call);        \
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
    BAD_VALUE,
    BAD_PROCESSOR,
};

enum { CACHE_LINE = 64 };

typedef ptrdiff_t Int;

/* The type of a tensor's elements. Strides count elements, and sizes of memory count bytes. */
typedef enum { F32, F16, BF16, U8, S8 } Type;

HELPER Int size_of(Type type) { return type == F32 ? 4 : type == F16 || type == BF16 ? 2 : 1; }

/* The address of element `index`. Like `strchr`, it drops the const. */
HELPER void *element(const void *base, Int index, Type type) {
    return (char *)base + index * size_of(type);
}

/* Copies `count` elements of a narrow type to places `step` apart. */
HELPER void scatter(void *y, Int step, const void *x, Int count, Type type) {
    if (size_of(type) == 1)
        for (Int i = 0; i < count; i++) ((uint8_t *)y)[i * step] = ((const uint8_t *)x)[i];
    else
        for (Int i = 0; i < count; i++) ((uint16_t *)y)[i * step] = ((const uint16_t *)x)[i];
}

HELPER Int min(Int a, Int b) { return a < b ? a : b; }
HELPER Int max(Int a, Int b) { return a > b ? a : b; }
HELPER Int ceil_div(Int a, Int b) { return (a + b - 1) / b; }
HELPER Int round_up(Int a, Int b) { return ceil_div(a, b) * b; }

/* Rounds a quotient down. A divisor of 0 comes only from an empty tensor, and gives 0. */
HELPER int64_t floor_div(int64_t a, int64_t b) {
    return b ? a / b - (a % b != 0 && (a < 0) != (b < 0)) : 0;
}

/* Multiplies sizes that have not been checked yet, and saturates far beyond any memory. */
HELPER int64_t times(int64_t a, int64_t b) {
    double product = (double)a * (double)b;
    return fabs(product) < 0x1p56 ? a * b : (int64_t)copysign(0x1p56, product);
}

#endif
