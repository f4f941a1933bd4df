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
    Int count; /* the rows to compute, which is 1 unless the kernel `takes_rows` */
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

/* The part of a pooling's window that lies on the image, and how many cells it counts as. */
typedef struct {
    Int offset, rows, columns, count;
} Cells;

/* A window of size 0 stands for the whole image. */
HELPER Cells cells_of(const Row *row, Int column) {
    const Layer *layer = row->layer;
    const Sizes *sizes = row->sizes;
    Int height = layer->kernel_h ? layer->kernel_h : sizes->height;
    Int width = layer->kernel_w ? layer->kernel_w : sizes->width;
    Int top = row->row * layer->stride_h - layer->pad_top;
    Int left = column * layer->stride_w - layer->pad_left;
    Cells cells = {
        .rows = max(min(top + height, sizes->height) - max(top, 0), 0),
        .columns = max(min(left + width, sizes->width) - max(left, 0), 0),
    };
    cells.count = cells.rows * cells.columns;
    if (cells.count) cells.offset = max(top, 0) * sizes->x.row + max(left, 0) * sizes->x.column;
    if (layer->counts_pads) /* the padding, but not what hangs over its end */
        cells.count = min(height, sizes->height + layer->pad_bottom - top) *
                      min(width, sizes->width + layer->pad_right - left);
    return cells;
}

API int plan_rows(State *state, int threads);
API void run_rows(const Work *work, Int task, void *scratch);

/* Computes `count` rows from `first` on, counted through all images, and puts them at `pixel`. */
API void fill_rows(const Work *work, Int first, Int count, Int pixel);

#endif
