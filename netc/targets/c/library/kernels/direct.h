/* Convolution as one matrix product for each band and group, of any stride and dilation.

   The weights file has a matrix [taps * channels, filters] for each group. */

#ifndef NETC_DIRECT_H
#define NETC_DIRECT_H

#include "product.h"
#include "staging.h"

/* A window is `outer` by `inner` runs of neighbouring elements, and a word holds a piece
   of one run. A run is a pixel's channels, or a row of one plane of a planar image. */
typedef struct {
    int outer, inner, words;
    int is_along_rows;
} Runs;

HELPER Runs runs_of(const Layer *layer) {
    int channels = layer->channels / layer->groups, size = (int)size_of(layer->kernel->weight_type);
    int is_along_rows = layer->is_planar && size < 4;
    int length = is_along_rows ? layer->kernel_w : channels;
    assert(!is_along_rows || layer->dilation_w == 1);
    return (Runs){layer->kernel_h, is_along_rows ? channels : layer->kernel_w,
                  (length * size + 3) / 4, is_along_rows};
}

HELPER int depth_of(const Layer *layer) {
    Runs runs = runs_of(layer);
    return runs.outer * runs.inner * runs.words;
}

API int pack_direct(State *state, const void *matrix);
API int plan_direct(State *state, int threads);
API void run_direct(const Work *work, Int task, void *scratch);

/* Packs narrow weights, with those of neighbouring elements joined into words. */
API int pack_words(State *state, const void *matrix);

/* Plans the bands of a result of this size, and lists their taps and windows in the tables. */
API int plan_windows(State *state, Int out_height, Int out_width, int threads);

/* The product of one group with matrix `number`, for all its filters and still without pixels. */
API Product group_product(const State *state, const void *x, int group, Int number);

#endif
