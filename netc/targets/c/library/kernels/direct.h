/* Convolution as one matrix product for each band and group, of any stride and dilation.

   The weights file has a matrix [taps * channels, filters] for each group. */

#ifndef NETC_DIRECT_H
#define NETC_DIRECT_H

#include "product.h"
#include "staging.h"

HELPER int depth_of(const Layer *layer) {
    return layer->kernel_h * layer->kernel_w * (layer->channels / layer->groups);
}

API int pack_direct(State *state, const void *matrix);
API int plan_direct(State *state, int threads);
API void run_direct(const Work *work, Int task, void *scratch);

/* Plans the bands of a result of this size, and lists their taps and windows in the tables. */
API int plan_windows(State *state, Int out_height, Int out_width, int threads);

/* The product of one group with matrix `number`, for all its filters and still without pixels. */
API Product group_product(const State *state, const void *x, int group, Int number);

#endif
