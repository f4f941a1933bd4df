/* The k largest of each row and their places, descending. Ties keep their order; NaN is last. */

#ifndef NETC_TOP_K_H
#define NETC_TOP_K_H

#include "../base.h"

/* A number that is smaller for what comes earlier. Its low half is the place. */
HELPER uint64_t rank_key(float x, Int place) {
    uint32_t pattern;
    memcpy(&pattern, &x, sizeof pattern);
    if (x == 0) pattern = 0;
    uint32_t order = x != x ? UINT32_MAX : pattern >> 31 ? pattern : INT32_MAX - pattern;
    return (uint64_t)order << 32 | (uint32_t)place;
}

/* Puts `key` in place of the root of a heap that has its largest key on top. */
HELPER void sift_down(uint64_t *heap, Int size, Int root, uint64_t key) {
    for (Int child; (child = 2 * root + 1) < size; root = child) {
        child += child + 1 < size && heap[child + 1] > heap[child];
        if (heap[child] < key) break;
        heap[root] = heap[child];
    }
    heap[root] = key;
}

HELPER void top_k(float *values, int64_t *places, const float *x, Int rows, Int length, Int k) {
    for (Int row = 0; k && row < rows; row++, x += length, values += k, places += k) {
        uint64_t *heap = (uint64_t *)places, key;
        for (Int i = k - 1; i >= 0; i--) sift_down(heap, k, i, rank_key(x[i], i));
        for (Int i = k; i < length; i++)
            if ((key = rank_key(x[i], i)) < heap[0]) sift_down(heap, k, 0, key);
        for (Int size = k - 1; size >= 0; size--) {
            uint32_t place = (uint32_t)heap[0];
            sift_down(heap, size, 0, heap[size]);
            places[size] = place;
            values[size] = x[place];
        }
    }
}

#endif
