/* Greedy non-maximum suppression of boxes (x1, y1, x2, y2) that come best first. */

#ifndef NETC_SUPPRESS_H
#define NETC_SUPPRESS_H

#include "scalars.h"

/* The products are volatile so that they are rounded by themselves, as in Caffe. A fused
   multiply-add could move an overlap across the threshold. */
HELPER int overlaps(const float *a, const float *b, float threshold) {
    float width = min_or_nan(a[2], b[2]) - max_or_nan(a[0], b[0]);
    float height = min_or_nan(a[3], b[3]) - max_or_nan(a[1], b[1]);
    if (threshold >= 0 && (width <= 0 || height <= 0)) return 0;
    volatile float shared = max_or_nan(width, 0) * max_or_nan(height, 0);
    volatile float first = (a[2] - a[0]) * (a[3] - a[1]), second = (b[2] - b[0]) * (b[3] - b[1]);
    return shared / (first + second - shared) > threshold;
}

/* `chosen` has room for a place for each box of one set. */
HELPER void suppress(float *kept, const float *boxes, const float *candidates, Int sets, Int length,
                     float threshold, Int limit, int64_t *chosen) {
    for (; sets > 0; sets--, kept += length, candidates += length, boxes += 4 * length) {
        Int count = 0;
        for (Int i = 0; i < length; i++) {
            int survives = candidates[i] != 0 && count < limit;
            for (Int j = 0; survives && j < count; j++)
                survives = !overlaps(boxes + 4 * i, boxes + 4 * chosen[j], threshold);
            kept[i] = (float)survives;
            if (survives) chosen[count++] = i;
        }
    }
}

#endif
