/* The driver of the layers whose window stays within each channel. They go row by row. */

#ifndef NETC_ROWS_H
#define NETC_ROWS_H

#include "../layer.h"

struct Row {
    const Layer *layer;
    const Sizes *sizes;
    const void *x;       /* the image */
    const void *weights; /* [taps, channels] */
    Int row;
    Output out;
};

/* The taps of a window from `start` on that fall on `extent` cells: from `*first` to the result. */
HELPER int taps_inside(Int start, Int extent, int taps, int dilation, int *first) {
    if (dilation == 1) {
        *first = (int)max(-start, 0);
        return (int)min(taps, extent - start);
    }
    *first = (int)ceil_div(max(-start, 0), dilation);
    return (int)min(taps, ceil_div(max(extent - start, 0), dilation));
}

API int plan_rows(State *state, int threads);
API void run_rows(const Work *work, Int task, void *scratch);

/* Computes `count` rows from `first` on, counted through all images, and puts them at `pixel`. */
API void fill_rows(const Work *work, Int first, Int count, Int pixel);

#endif
