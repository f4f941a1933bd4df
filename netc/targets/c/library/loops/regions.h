/* Fast R-CNN's max pooling of regions (image, x1, y1, x2, y2). As in Caffe, the part of a region
   that lies outside the image is cut off, and an empty bin gives 0. */

#ifndef NETC_REGIONS_H
#define NETC_REGIONS_H

#include "../layer.h"
#include "scalars.h"

typedef struct {
    Int batch, channels, height, width;
    Strides x, y;
    int rows, columns;
    float scale;
} Regions;

/* The cells from `*start` to the result that a bin covers. */
HELPER Int bin_cells(Int first, Int last, int bin, int bins, Int extent, Int *start) {
    float size = (float)max(last - first + 1, 1) / (float)bins;
    *start = min(max((Int)floorf((float)bin * size) + first, 0), extent);
    return min(max((Int)ceilf((float)(bin + 1) * size) + first, 0), extent);
}

HELPER void pool_bin(const Regions *r, float *y, const float *x, Int top, Int bottom, Int left,
                     Int right) {
    for (Int c = 0; c < r->channels; c++)
        y[c * r->y.channel] = top < bottom && left < right ? -FLT_MAX : 0;
    for (Int row = top; row < bottom; row++)
        for (Int column = left; column < right; column++)
            for (Int c = 0; c < r->channels; c++) {
                float cell = x[c * r->x.channel + row * r->x.row + column * r->x.column];
                float best = y[c * r->y.channel];
                y[c * r->y.channel] = cell > best ? cell : best;
            }
}

/* False where a region names no image of the batch, or has a corner that no pixel could be at. */
HELPER int pool_regions(const Regions *r, float *y, const float *x, const float *regions,
                        Int count) {
    for (Int n = 0; n < count; n++, regions += 5) {
        int64_t image = to_index(regions[0]);
        Int corners[4], top, left;
        if (image < 0 || image >= r->batch) return 0;
        for (int i = 0; i < 4; i++) {
            float corner = roundf(regions[i + 1] * r->scale);
            if (!(fabsf(corner) < 0x1p29f)) return 0;
            corners[i] = (Int)corner;
        }
        for (int i = 0; i < r->rows; i++)
            for (int j = 0; j < r->columns; j++) {
                Int bottom = bin_cells(corners[1], corners[3], i, r->rows, r->height, &top);
                Int right = bin_cells(corners[0], corners[2], j, r->columns, r->width, &left);
                pool_bin(r, y + n * r->y.image + i * r->y.row + j * r->y.column,
                         x + image * r->x.image, top, bottom, left, right);
            }
    }
    return 1;
}

#endif
