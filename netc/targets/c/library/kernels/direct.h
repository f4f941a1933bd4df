/* Convolution as one matrix product for each band and group, of any stride and dilation.

   The weights file has a matrix [taps * channels, filters] for each group. */

#ifndef NETC_DIRECT_H
#define NETC_DIRECT_H

#include "product.h"
#include "staging.h"

/* The words that hold the channels of one group of a pixel. */
HELPER int words_of_group(const Layer *layer) {
    return (int)ceil_div(layer->channels / layer->groups * size_of(layer->kernel->weight_type), 4);
}

HELPER int depth_of(const Layer *layer) {
    return layer->kernel_h * layer->kernel_w * words_of_group(layer);
}

API int pack_direct(State *state, const void *matrix);
API int plan_direct(State *state, int threads);
API void run_direct(const Work *work, Int task, void *scratch);

/* Packs narrow weights, with those of neighbouring channels joined into words. */
API int pack_words(State *state, const void *matrix);

/* Lists the taps and then the windows of a band, for an input with these strides. */
API int list_tables(State *state, Int out_width, Strides strides);

/* Computes a band from its staged input. */
API void multiply_band(const Work *work, const Band *band, const void *x);

/* The product of one group with matrix `number`, for all its filters and still without pixels. */
API Product group_product(const State *state, const void *x, int group, Int number);

#endif
