/* Cuts a convolution into bands of rows that stay in the cache, and stages what a band reads.

   Staging copies those rows once, with their padding and through the prologue. The loops after it
   then know no borders. */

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

/* Threads share the filters where the weights are the larger operand, and else the pixels. */
static void cut_bands(State *state, Int out_height, Int out_width, int unit, int threads) {
    const Layer *layer = state->layer;
    Bands *bands = &state->bands;
    Int batch = state->sizes.batch, plane = out_height * out_width;
    int group_filters = layer->filters / layer->groups;
    Int weights = layer->weight_bytes / sizeof(float);
    if (times(batch * plane, weights) < 4 * SHARED_WORK) threads = 1;
    Int blocks = layer->groups == 1 || group_filters % 16 == 0 ? layer->groups * blocks_of_group(layer) : 1;
    Int units = ceil_div(out_height, unit), cuts = ceil_div(units, most(layer->pixels / (out_width * unit), 1));
    bands->images = cuts > 1 ? 1 : least(most(layer->pixels / plane, 1), ceil_div(batch, threads));
    Int runs = ceil_div(batch, bands->images);
    bands->parts = 1;
    if (runs * cuts % threads && runs * cuts < 4 * threads) {
        if (blocks >= threads && weights > 2 * plane / cuts * layer->channels && !layer->phases_down)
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
static void plan_bands(State *state, Int out_height, Int out_width, int unit, int in_place, int threads) {
    const Layer *layer = state->layer;
    const Sizes *sizes = &state->sizes;
    Bands *bands = &state->bands;
    int is_flat = out_width == 1 && unit == 1 && out_height > 96;
    cut_bands(state, out_height, out_width, is_flat ? 24 : unit, threads); /* whole register tiles */
    if (is_flat) bands->rows = least(bands->rows, out_height);
    bands->height = (bands->rows - 1) * layer->down + (layer->height - 1) * layer->gap_down + 1;
    bands->width = (round_up(out_width, unit) - 1) * layer->across + (layer->width - 1) * layer->gap_across + 1;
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

HELPER void clear(float *y, Int count) {
    if (count > 0) memset(y, 0, count * sizeof(float));
}

/* `count` pixels that have their channels last, in the source and in the copy. */
static void stage_pixels(const Work *work, float *y, const float *x, Int count) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    Int stride = state->bands.strides.column;
    Span span = {y, x, stride, state->sizes.x.column, 0, count, 0, layer->channels, (int)stride, work->call->before};
    (layer->before ? state->isa->maps[layer->before] : state->isa->copy)(&span);
}

/* `count` elements of one channel of an image, through the built-in preprocessing. */
static void stage_run(const State *state, float *y, Int y_step, const float *x, Int x_step, Int count, int channel) {
    float gain = state->affine ? state->affine[2 * channel] : 1;
    float shift = state->affine ? state->affine[2 * channel + 1] : 0;
    if (x_step == 1 && y_step == 1)
        state->isa->scale_run(y, x, count, gain, shift);
    else
        for (Int i = 0; i < count; i++) y[i * y_step] = x[i * x_step] * gain + shift;
}

/* Row `row` of an image that is not laid out as the copy is. With `fold`, a pixel of the copy has
   the channels of a square of pixels, which makes a strided layer one of stride 1. */
static void stage_planes(const State *state, float *y, const float *x, Int row) {
    const Layer *layer = state->layer;
    const Sizes *sizes = &state->sizes;
    Strides from = sizes->x, to = state->bands.strides;
    int fold = (int)most(layer->fold, 1), channels = layer->channels / (fold * fold);
    Int width = state->bands.width;
    if (to.column != 1) clear(y, to.row);
    for (int c = 0; c < layer->channels; c++, y += to.channel) {
        Int source_row = row * fold + c / channels / fold - layer->top;
        Int shift = c / channels % fold - layer->left;
        Int start = least(ceil_div(most(-shift, 0), fold), width);
        Int stop = most(least(ceil_div(sizes->width - shift, fold), width), start);
        if (source_row < 0 || source_row >= sizes->height) stop = start;
        if (stop > start) {
            Int offset = c % channels * from.channel + source_row * from.row + (start * fold + shift) * from.column;
            stage_run(state, y + start * to.column, to.column, x + offset, fold * from.column, stop - start, c % channels);
        }
        if (to.column == 1) {
            clear(y, start);
            clear(y + stop, width - stop);
        }
    }
}

static void stage_image(const Work *work, float *y, const float *x, Int first_row, Int rows) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    const Sizes *sizes = &state->sizes;
    Strides to = state->bands.strides;
    Int width = state->bands.width, left = least(layer->left, width), inside = least(sizes->width, width - left);
    if (layer->is_planar) {
        for (Int i = 0; i < rows; i++) stage_planes(state, y + i * to.row, x, first_row + i);
        return;
    }
    first_row -= layer->top;
    Int start = least(most(-first_row, 0), rows), stop = most(least(sizes->height - first_row, rows), start);
    clear(y, start * to.row);
    if (width == sizes->width && !left && sizes->x.row == width * sizes->x.column) {
        if (stop > start)
            stage_pixels(work, y + start * to.row, x + (first_row + start) * sizes->x.row, (stop - start) * width);
    } else {
        for (Int i = start; i < stop; i++) {
            float *row = y + i * to.row;
            clear(row, left * to.column);
            stage_pixels(work, row + left * to.column, x + (first_row + i) * sizes->x.row, inside);
            clear(row + (left + inside) * to.column, (width - left - inside) * to.column);
        }
    }
    clear(y + stop * to.row, (rows - stop) * to.row);
}

/* The rows of the source that a band reads, for a band that may be the last and shorter. */
HELPER Int rows_read(const State *state, const Band *band) {
    const Layer *layer = state->layer;
    Int rows = round_up(band->rows, most(layer->tile, 1));
    return (rows - 1) * layer->down + (layer->height - 1) * layer->gap_down + 1;
}

/* Where the first window of the band begins. */
static const float *stage(const Work *work, const Band *band, float *scratch) {
    const State *state = work->state;
    if (state->layer->stage_source) {
        Int first = band->image * state->sizes.height + band->row;
        state->layer->stage_source(work, first, band->images * band->rows, scratch);
        return scratch;
    }
    Strides from = state->sizes.x;
    const float *x = work->call->x + band->image * from.image;
    Int first_row = band->row * state->layer->down;
    if (!state->bands.staged) return x + first_row * from.row;
    for (Int i = 0; i < band->images; i++)
        stage_image(work, scratch + i * state->bands.strides.image, x + i * from.image, first_row, rows_read(state, band));
    return scratch;
}

/* Where each window of a band begins, for `rows` by `columns` of them in each image. */
static Int *list_windows(Int *table, Int images, Int rows, Int columns, Strides steps) {
    for (Int image = 0; image < images; image++)
        for (Int row = 0; row < rows; row++)
            for (Int column = 0; column < columns; column++)
                *table++ = image * steps.image + row * steps.row + column * steps.column;
    return table;
}
