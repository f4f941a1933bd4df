/* The driver of Winograd's kernels. It takes a run of tiles to the points, multiplies each point's
   matrix by a block of filters, and takes the sums back. */

#ifndef NETC_TILES_H
#define NETC_TILES_H

#include "product.h"
#include "staging.h"

enum { MAX_POINTS = 8 };

typedef struct {
    int points, side;
    Int first, count;
    float *transformed; /* a matrix of words [count, channels] for each point */
    Int point_stride, tile_stride;
    int channels, is_bf16;
    Int rows, columns; /* the tiles of an image */
    /* The input or the result: images of `height` by `width`, with tile 0 at (top, left). */
    Int height, width, top, left;
    const void *x;
    const uint8_t *zero; /* of each channel of bytes */
    Strides strides;
    Output out;
} Tiles;

typedef struct {
    Int image, row, column;
} Place;

HELPER Place first_place(const Tiles *tiles) {
    Int row = tiles->first / tiles->columns;
    return (Place){row / tiles->rows, row % tiles->rows, tiles->first % tiles->columns};
}

HELPER Place next_place(const Tiles *tiles, Place at) {
    if (++at.column < tiles->columns) return at;
    return ++at.row < tiles->rows ? (Place){at.image, at.row, 0} : (Place){at.image + 1, 0, 0};
}

/* Bit i says whether `start` + i is one of `extent` cells. */
HELPER unsigned cells_inside(Int start, Int extent) {
    Int first = min(max(-start, 0), MAX_POINTS), end = min(extent - start, MAX_POINTS);
    return end > first ? (1u << end) - (1u << first) : 0;
}

HELPER int points_of(const Layer *layer) { return layer->tile + layer->kernel_h - 1; }

/* The words that hold a group's channels at one point: floats, or pairs of 16 bits. */
HELPER int tile_depth(const State *state) {
    int channels = state->layer->channels / state->layer->groups;
    return state->narrow || state->staged_type == U8 ? (channels + 1) / 2 : channels;
}

typedef void Transform(const Tiles *tiles);

/* The weights are packed for each group and block of filters, one point after the other. */
API int plan_tiles(State *state, int threads);
API void run_tiles(const Work *work, Int task, void *scratch, Transform *transform_input,
                   Transform *transform_output);

#endif
