/* What plain loops need of single numbers. */

#ifndef NETC_SCALARS_H
#define NETC_SCALARS_H

#include "../base.h"

HELPER float max_or_nan(float a, float b) { return a > b || a != a ? a : b; }
HELPER float min_or_nan(float a, float b) { return a < b || a != a ? a : b; }

HELPER uint8_t to_byte(float x) { return (uint8_t)rintf(fminf(fmaxf(x, 0), 255)); }

/* Drops the fraction. NaN and huge numbers become indices that no table has. */
HELPER int64_t to_index(float x) {
    return fabsf(x) < 0x1p31f ? (int64_t)x : x > 0 ? INT32_MAX : INT32_MIN;
}

/* Counts the places at which `mask` holds, and lists them unless `places` is NULL. */
HELPER Int find_true(int64_t *places, const float *mask, Int length) {
    Int count = 0;
    for (Int i = 0; i < length; i++) {
        if (places && mask[i] != 0) places[count] = i;
        count += mask[i] != 0;
    }
    return count;
}

#endif
