/* Cuts a convolution into bands of rows that stay in the cache. */

#ifndef NETC_BANDS_H
#define NETC_BANDS_H

#include "../layer.h"

typedef struct {
    Int image, images, row, rows;
    Int pixel, pixels; /* of the result */
    int first, end;    /* blocks of filters, counted through all groups */
} Band;

HELPER int blocks_of_group(const Layer *layer) {
    return (int)ceil_div(layer->filters / layer->groups, FILTER_BLOCK);
}

/* The first filter of a block, counted through all groups. */
HELPER int filter_of_block(const Layer *layer, int block) {
    int blocks = blocks_of_group(layer);
    return block / blocks * (layer->filters / layer->groups) + block % blocks * FILTER_BLOCK;
}

/* The stride of staged pixels. A multiple of 1 KB would crowd into a few sets of the cache. */
HELPER Int padded_stride(Int channels, Type type) {
    Int stride = round_up(channels, type == F32 ? 8 : 16);
    return stride * size_of(type) % 1024 ? stride : stride + CACHE_LINE / size_of(type);
}

/* Sets `state->bands` and the tasks. A band holds a multiple of `unit` rows. With `in_place`, a
   band that needs no padding and no prologue is not staged. */
API void plan_bands(State *state, Int out_height, Int out_width, int unit, int in_place,
                    int threads);
API Band band_of(const State *state, Int task, Int out_height, Int out_width);

/* Applies the rest of the epilogue to a band's result. */
API void finish_band(const Work *work, const Band *band);

/* Lists where the windows of a band begin, `rows` by `columns` in each image. Returns the end. */
API Int *list_windows(Int *table, Int images, Int rows, Int columns, Strides steps);

#endif
