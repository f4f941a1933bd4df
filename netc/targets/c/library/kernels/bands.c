#include "bands.h"

enum { WHOLE_MR = 24 }; /* pixels that fill microkernels of 4, 6 or 8 */

/* Whether threads do better to share the filters of a band than its pixels. */
static int splits_filters(const Layer *layer, Int pixels, int threads) {
    int is_whole_vectors = layer->groups == 1 || layer->filters / layer->groups % 16 == 0;
    Int weights = weight_count(layer);
    if (!is_whole_vectors || layer->phases_h) return 0;
    if (layer->groups * blocks_of_group(layer) < threads) return 0;
    return weights > 2 * pixels * layer->channels;
}

/* Cuts bands of about `pixels`, in whole units of rows, for threads to share evenly. */
static void cut_bands(State *state, Int out_height, Int out_width, int unit, int threads) {
    const Layer *layer = state->layer;
    Bands *bands = &state->bands;
    Int batch = state->sizes.batch, plane = out_height * out_width;
    if (times(batch * plane, weight_count(layer)) < 4 * SHARED_WORK) threads = 1;
    Int units = ceil_div(out_height, unit);
    Int cuts = ceil_div(units, max(layer->pixels / (out_width * unit), 1));
    bands->images = cuts > 1 ? 1 : min(max(layer->pixels / plane, 1), ceil_div(batch, threads));
    Int runs = ceil_div(batch, bands->images);
    bands->parts = 1;
    if (runs * cuts % threads && runs * cuts < 4 * threads) {
        if (splits_filters(layer, plane / cuts, threads))
            bands->parts = threads;
        else if (bands->images == 1)
            cuts = min(ceil_div(round_up(runs * cuts, threads), runs), units);
    }
    bands->rows = ceil_div(units, cuts) * unit;
    bands->per_image = ceil_div(out_height, bands->rows);
    bands->count = runs * bands->per_image;
    state->tasks = bands->count * bands->parts;
}

API void plan_bands(State *state, Int out_height, Int out_width, int unit, int in_place,
                    int threads) {
    const Layer *layer = state->layer;
    const Sizes *sizes = &state->sizes;
    Bands *bands = &state->bands;
    /* One column is cut between calls of the microkernel, or at least between the sparse kernel's
     * pairs. */
    int is_column = out_width == 1 && unit == 1;
    int column_unit = out_height > 4 * WHOLE_MR ? WHOLE_MR : 2;
    cut_bands(state, out_height, out_width, is_column ? column_unit : unit, threads);
    if (is_column) bands->rows = min(bands->rows, out_height);
    bands->height =
        (bands->rows - 1) * layer->stride_h + (layer->kernel_h - 1) * layer->dilation_h + 1;
    bands->width = (round_up(out_width, unit) - 1) * layer->stride_w +
                   (layer->kernel_w - 1) * layer->dilation_w + 1;
    /* The last word of an odd window takes in one more pixel, which must be a number. */
    if (layer->is_planar && state->staged_type == BF16) bands->width++;
    int is_padded = layer->pad_top || layer->pad_left || layer->pad_bottom || layer->pad_right;
    int is_computed = layer->before || layer->affine || layer->has_source;
    if (in_place && !is_padded && !is_computed && state->staged_type == layer->x_type) {
        bands->strides = sizes->x;
        bands->staged = 0;
        return;
    }
    Int plane = bands->height * bands->width,
        stride = padded_stride(layer->channels, state->staged_type);
    if (layer->is_planar && in_place)
        bands->strides = (Strides){layer->channels * plane, plane, bands->width, 1};
    else
        bands->strides = (Strides){plane * stride, 1, bands->width * stride, stride};
    Type widest =
        layer->has_source ? F32 : state->staged_type; /* a source may be rounded in place */
    bands->staged =
        round_up(bands->images * bands->strides.image * size_of(widest), CACHE_LINE) + CACHE_LINE;
}

API Band band_of(const State *state, Int task, Int out_height, Int out_width) {
    const Bands *bands = &state->bands;
    Int part = task / bands->count, number = task % bands->count;
    Int blocks = state->layer->groups * blocks_of_group(state->layer);
    Band band = {.image = number / bands->per_image * bands->images,
                 .row = number % bands->per_image * bands->rows,
                 .first = (int)(blocks * part / bands->parts),
                 .end = (int)(blocks * (part + 1) / bands->parts)};
    band.images = min(bands->images, state->sizes.batch - band.image);
    band.rows = min(bands->rows, out_height - band.row);
    band.pixel = (band.image * out_height + band.row) * out_width;
    band.pixels = band.images * band.rows * out_width;
    return band;
}

API void finish_band(const Work *work, const Band *band) {
    const Layer *layer = work->state->layer;
    int first = filter_of_block(layer, band->first), end = filter_of_block(layer, band->end);
    map_after(work, band->pixel, band->pixels, first, end);
}

API Int *list_windows(Int *table, Int images, Int rows, Int columns, Strides steps) {
    for (Int image = 0; image < images; image++)
        for (Int row = 0; row < rows; row++)
            for (Int column = 0; column < columns; column++)
                *table++ = image * steps.image + row * steps.row + column * steps.column;
    return table;
}
