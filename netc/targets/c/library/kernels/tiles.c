#include "tiles.h"

/* The tiles that are transformed together: those of a band, unless one row of it has too many. */
static Int tiles_at_once(const State *state) {
    int side = state->layer->tile;
    Int tiles =
        state->bands.images * (state->bands.rows / side) * ceil_div(state->sizes.out_width, side);
    Int wanted = max(state->layer->pixels / (side * side), 1);
    Int runs = max(tiles / wanted, 1);
    return runs == 1 ? tiles : round_up(ceil_div(tiles, runs), 6);
}

static Int input_stride(const State *state) {
    return padded_stride(round_up(tile_depth(state), 16), F32);
}

static Int product_stride(const Layer *layer) {
    return min(round_up(layer->filters / layer->groups, 16), FILTER_BLOCK);
}

/* An odd number of cache lines, so that the points of one tile fall into different sets. */
static Int point_stride(Int tiles, Int tile_stride) {
    return round_up(tiles * tile_stride, 32) + 16;
}

/* The tables have the channels, and the rows of a point's matrix. */
API int plan_tiles(State *state, int threads) {
    const Layer *layer = state->layer;
    const Bands *bands = &state->bands;
    int side = layer->tile, points = points_of(layer);
    plan_bands(state, state->sizes.out_height, state->sizes.out_width, side, 0, threads);
    if (!layer->is_planar && !layer->before) state->bands.staged = 0; /* a tile pads itself */
    Int tiles = tiles_at_once(state);
    Int each =
        point_stride(tiles, input_stride(state)) + point_stride(tiles, product_stride(layer));
    state->scratch = bands->staged + points * points * each * sizeof(float);
    TRY(reserve(&state->tables, times(layer->channels + tiles, sizeof(Int))));
    Int *table =
        list_windows(state->tables.data, 1, 1, layer->channels, (Strides){.column = sizeof(float)});
    list_windows(table, 1, 1, tiles, (Strides){.column = input_stride(state) * sizeof(float)});
    return OK;
}

/* Multiplies transformed tiles by one block of filters, and says where `sums` then go. */
static void multiply_tiles(const Work *work, const Band *band, const Tiles *input, Tiles *sums,
                           int block) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    int points = input->points * input->points, blocks = blocks_of_group(layer);
    int first = filter_of_block(layer, block), end = filter_of_block(layer, block + 1);
    Int group_filters = round_up(layer->filters / layer->groups, lanes_of(state->isa));
    Int skipped = block / blocks * group_filters + block % blocks * FILTER_BLOCK;
    const Int *tables = state->tables.data;
    int writable = (int)sums->tile_stride, depth = tile_depth(state);
    Product product = {
        .x = input->transformed,
        .rows = tables + layer->channels,
        .taps = tables,
        .count = input->count,
        .depth = depth,
        .weights = (const float *)state->weights.data + skipped * points * depth,
        .end = end - first,
        .out = {.y = sums->transformed, .stride = sums->tile_stride, .writable = writable},
    };
    Int packed = depth * round_up(product.end, lanes_of(state->isa));
    for (int point = 0; point < points; point++) {
        state->multiply(&product);
        product.x = element(product.x, input->point_stride, F32);
        product.weights = element(product.weights, packed, F32);
        product.out.y = element(product.out.y, sums->point_stride, F32);
    }
    sums->channels = end - first;
    sums->out = output_at(work, band->pixel, first, end);
}

/* Tells the tiles of a band where their input lies, and gives its first image. */
static const void *find_input(const Work *work, const Band *band, Tiles *tiles, void *scratch) {
    const State *state = work->state;
    if (state->bands.staged) {
        tiles->height = state->bands.height;
        tiles->width = state->bands.width;
        tiles->strides = state->bands.strides;
        return stage(work, band, scratch);
    }
    tiles->height = state->sizes.height;
    tiles->width = state->sizes.width;
    tiles->top = band->row - state->layer->pad_top;
    tiles->left = -state->layer->pad_left;
    tiles->strides = state->sizes.x;
    return element(work->call->x, band->image * state->sizes.x.image, state->staged_type);
}

API void run_tiles(const Work *work, Int task, void *scratch, Transform *transform_input,
                   Transform *transform_output) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    Band band = band_of(state, task, state->sizes.out_height, state->sizes.out_width);
    int side = layer->tile, points = points_of(layer), blocks = blocks_of_group(layer);
    Int rows = ceil_div(band.rows, side), columns = ceil_div(state->sizes.out_width, side);
    Int at_once = tiles_at_once(state), tiles = band.images * rows * columns;
    Tiles input = {.points = points, .side = side, .rows = rows, .columns = columns}, sums = input;

    input.transformed = element(scratch, state->bands.staged, U8);
    input.is_bf16 = state->narrow != NULL;
    input.tile_stride = input_stride(state);
    input.point_stride = point_stride(at_once, input.tile_stride);
    input.channels = layer->channels / layer->groups;
    const void *x = find_input(work, &band, &input, scratch);

    sums.transformed = input.transformed + points * points * input.point_stride;
    sums.tile_stride = product_stride(layer);
    sums.point_stride = point_stride(at_once, sums.tile_stride);
    sums.height = band.rows;
    sums.width = state->sizes.out_width;

    for (Int first = 0; first < tiles; first += at_once) {
        input.first = sums.first = first;
        input.count = sums.count = min(at_once, tiles - first);
        for (int block = band.first; block < band.end; block++) {
            if (block == band.first || block % blocks == 0) {
                int channel = block / blocks * input.channels;
                input.x = element(x, channel, state->staged_type);
                if (state->scales.zero) input.zero = state->scales.zero + channel;
                transform_input(&input);
            }
            multiply_tiles(work, &band, &input, &sums, block);
            transform_output(&sums);
        }
    }
    finish_band(work, &band);
}
