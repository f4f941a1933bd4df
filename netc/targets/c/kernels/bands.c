/* Cuts a convolution into bands of rows that stay in the cache. */

enum { WHOLE_TILES = 24 }; /* pixels that fill register tiles of 4, 6 or 8 */

typedef struct {
    Int image, images, row, rows;
    Int pixel, pixels; /* of the result */
    int first, end;    /* blocks of filters, counted through all groups */
} Band;

HELPER int blocks_of_group(const Layer *layer) {
    return (int)ceil_div(layer->filters / layer->groups, FILTER_BLOCK);
}

/* Rows that lie a multiple of 1 KB apart would crowd into a few sets of the cache. */
HELPER Int padded_stride(Int floats) {
    Int stride = round_up(floats, 8);
    return stride % 256 ? stride : stride + 16;
}

/* Whether threads do better to share the filters of a band than its pixels. */
static int splits_filters(const Layer *layer, Int pixels, int threads) {
    int is_whole_vectors = layer->groups == 1 || layer->filters / layer->groups % 16 == 0;
    Int weights = layer->weight_bytes / sizeof(float);
    if (!is_whole_vectors || layer->phases_down) return 0;
    if (layer->groups * blocks_of_group(layer) < threads) return 0;
    return weights > 2 * pixels * layer->channels;
}

/* Into bands of about `layer->pixels`, in whole units of rows, for threads to share evenly. */
static void cut_bands(State *state, Int out_height, Int out_width, int unit, int threads) {
    const Layer *layer = state->layer;
    Bands *bands = &state->bands;
    Int batch = state->sizes.batch, plane = out_height * out_width;
    if (times(batch * plane, layer->weight_bytes / sizeof(float)) < 4 * SHARED_WORK) threads = 1;
    Int units = ceil_div(out_height, unit);
    Int cuts = ceil_div(units, most(layer->pixels / (out_width * unit), 1));
    bands->images = cuts > 1 ? 1 : least(most(layer->pixels / plane, 1), ceil_div(batch, threads));
    Int runs = ceil_div(batch, bands->images);
    bands->parts = 1;
    if (runs * cuts % threads && runs * cuts < 4 * threads) {
        if (splits_filters(layer, plane / cuts, threads))
            bands->parts = threads;
        else if (bands->images == 1)
            cuts = least(ceil_div(round_up(runs * cuts, threads), runs), units);
    }
    bands->rows = ceil_div(units, cuts) * unit;
    bands->per_image = ceil_div(out_height, bands->rows);
    bands->count = runs * bands->per_image;
    state->tasks = bands->count * bands->parts;
}

/* `unit` is the side of a tile, which a band holds whole. `in_place` allows it to skip staging. */
static void plan_bands(State *state, Int out_height, Int out_width, int unit, int in_place,
                       int threads) {
    const Layer *layer = state->layer;
    const Sizes *sizes = &state->sizes;
    Bands *bands = &state->bands;
    /* One column is cut between register tiles, or at least between the sparse kernel's pairs. */
    int is_column = out_width == 1 && unit == 1;
    int column_unit = out_height > 4 * WHOLE_TILES ? WHOLE_TILES : 2;
    cut_bands(state, out_height, out_width, is_column ? column_unit : unit, threads);
    if (is_column) bands->rows = least(bands->rows, out_height);
    bands->height = (bands->rows - 1) * layer->down + (layer->height - 1) * layer->gap_down + 1;
    bands->width = (round_up(out_width, unit) - 1) * layer->across +
                   (layer->width - 1) * layer->gap_across + 1;
    int is_padded = layer->top || layer->left || layer->bottom || layer->right;
    if (in_place && !is_padded && !layer->before && !layer->affine && !layer->stage_source) {
        bands->strides = sizes->x;
        bands->staged = 0;
        return;
    }
    Int plane = bands->height * bands->width, stride = padded_stride(layer->channels);
    if (layer->is_planar && in_place)
        bands->strides = (Strides){layer->channels * plane, plane, bands->width, 1};
    else
        bands->strides = (Strides){plane * stride, 1, bands->width * stride, stride};
    bands->staged = round_up(bands->images * bands->strides.image + 16, 16);
}

static Band band_of(const State *state, Int task, Int out_height, Int out_width) {
    const Bands *bands = &state->bands;
    Int part = task / bands->count, number = task % bands->count;
    Int blocks = state->layer->groups * blocks_of_group(state->layer);
    Band band = {.image = number / bands->per_image * bands->images,
                 .row = number % bands->per_image * bands->rows,
                 .first = (int)(blocks * part / bands->parts),
                 .end = (int)(blocks * (part + 1) / bands->parts)};
    band.images = least(bands->images, state->sizes.batch - band.image);
    band.rows = least(bands->rows, out_height - band.row);
    band.pixel = (band.image * out_height + band.row) * out_width;
    band.pixels = band.images * band.rows * out_width;
    return band;
}

/* The first filter of a block, counted through all groups. */
HELPER int filter_of_block(const Layer *layer, int block) {
    int blocks = blocks_of_group(layer);
    return block / blocks * (layer->filters / layer->groups) + block % blocks * FILTER_BLOCK;
}

HELPER void finish_band(const Work *work, const Band *band) {
    const Layer *layer = work->state->layer;
    int first = filter_of_block(layer, band->first), end = filter_of_block(layer, band->end);
    map_after(work, band->pixel, band->pixels, first, end);
}

/* Where each window of a band begins, for `rows` by `columns` of them in each image. */
static Int *list_windows(Int *table, Int images, Int rows, Int columns, Strides steps) {
    for (Int image = 0; image < images; image++)
        for (Int row = 0; row < rows; row++)
            for (Int column = 0; column < columns; column++)
                *table++ = image * steps.image + row * steps.row + column * steps.column;
    return table;
}
