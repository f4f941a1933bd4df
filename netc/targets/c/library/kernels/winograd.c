/* Winograd's convolution: a tile of m x m results of a k x k window takes n x n multiplications,
   where n = m + k - 1.

   Tiles and filters are read as polynomials and evaluated at n points: 0, pairs of opposite
   numbers, and infinity where n is even. Each of the n x n points is then one matrix product over
   the channels. */

#include "winograd.h"

#include "../epilogue.h"
#include "product.h"
#include "staging.h"

enum { MAX_POINTS = 8 };

/* Each pair of n and m is a kernel, `winograd_n_m`. The compiler drops those that nothing uses. */
/* clang-format off */
#define EACH_POINTS(X) X(4) X(5) X(6) X(7) X(8)
#define EACH_TILE(X)                                 \
    X(4, 2) X(4, 3)                                  \
    X(5, 2) X(5, 3) X(5, 4)                          \
    X(6, 2) X(6, 3) X(6, 4) X(6, 5)                  \
    X(7, 2) X(7, 3) X(7, 4) X(7, 5) X(7, 6)          \
    X(8, 2) X(8, 3) X(8, 4) X(8, 5) X(8, 6) X(8, 7)
/* clang-format on */

HELPER int pairs(int points) { return (points - 1) / 2; }
HELPER int has_infinity(int points) { return points % 2 == 0; }

/* The positive half of each pair, chosen to keep the rounding error small. */
__attribute__((always_inline)) HELPER float node(int points, int pair) {
    if (pairs(points) == 1) return 1;
    if (pairs(points) == 2) return pair ? 1.5f : 0.625f;
    return pair == 0 ? 1 : pair == 1 ? 2 : 0.5f;
}

typedef struct {
    int points, side;
    Int first, count;
    float *transformed; /* a matrix [count, channels] for each point */
    Int point_stride, tile_stride;
    int channels;
    Int rows, columns; /* the tiles of an image */
    /* The input or the result: images of `height` by `width`, with tile 0 at (top, left). */
    Int height, width, top, left;
    const float *x;
    Strides strides;
    Output out;
} Tiles;

typedef struct {
    Int image, row, column;
} Place;

HELPER Place first_place(const Tiles *tiles) {
    Int row = tiles->first / tiles->columns;
    return (Place){row / tiles->rows, row % tiles->rows, tiles->first % tiles->columns};
}

HELPER Place next_place(const Tiles *tiles, Place at) {
    if (++at.column < tiles->columns) return at;
    return ++at.row < tiles->rows ? (Place){at.image, at.row, 0} : (Place){at.image + 1, 0, 0};
}

#define SIMD_SOURCE "simd/winograd.h"
#include "../each_isa.h"

typedef void Transform(const Tiles *tiles);

static int points_of(const Layer *layer) { return layer->tile + layer->kernel_h - 1; }

/* Row i evaluates a filter at point i, and divides by that point's distances from the others. */
static void filter_transform(float matrix[][MAX_POINTS], int points, int size) {
    double at[MAX_POINTS] = {0};
    int finite = points - has_infinity(points);
    for (int i = 1; i < finite; i++) at[i] = node(points, (i - 1) / 2) * (i % 2 ? 1 : -1);
    for (int i = 0; i < finite; i++) {
        double entry = 1;
        for (int j = 0; j < finite; j++) entry /= i == j ? 1 : at[i] - at[j];
        for (int k = 0; k < size; k++, entry *= at[i]) matrix[i][k] = (float)entry;
    }
    if (has_infinity(points))
        for (int k = 0; k < size; k++) matrix[finite][k] = k == size - 1;
}

/* y = the sum of gains[i] * x[i * stride], for a block of filters. */
static void mix_block(float *restrict y, const float *restrict x, Int stride, const float *gains,
                      int count) {
    for (int f = 0; f < FILTER_BLOCK; f++) y[f] = gains[0] * x[f];
    for (int i = 1; i < count; i++)
        for (int f = 0; f < FILTER_BLOCK; f++) y[f] += gains[i] * x[i * stride + f];
}

/* The words that hold the channels of a group. */
static int winograd_depth(const State *state) {
    int channels = state->layer->channels / state->layer->groups;
    return state->narrow ? (channels + 1) / 2 : channels;
}

/* Rounds a matrix [channels, FILTER_BLOCK] in place, to words that hold two channels each. */
static void narrow_block(const State *state, float *matrix, Int channels) {
    for (Int c = 0; c < channels; c += 2) {
        uint16_t pair[2][FILTER_BLOCK] = {{0}}, words[2 * FILTER_BLOCK];
        state->narrow(pair[0], FILTER_BLOCK, matrix + c * FILTER_BLOCK, FILTER_BLOCK,
                      min(channels - c, 2), FILTER_BLOCK);
        for (int i = 0; i < 2; i++) scatter(words + i, 2, pair[i], FILTER_BLOCK, BF16);
        memcpy(matrix + c / 2 * FILTER_BLOCK, words, sizeof words);
    }
}

/* For each group and block of filters, the packed matrices of the points follow each other. */
API int pack_winograd(State *state, const void *matrix) {
    const Layer *layer = state->layer;
    int size = layer->kernel_h, points = points_of(layer), blocks = blocks_of_group(layer);
    Int channels = layer->channels / layer->groups, filters = layer->filters / layer->groups;
    Int area = channels * FILTER_BLOCK, depth = winograd_depth(state);
    Int packed = depth * round_up(filters, lanes_of(state->isa));
    if (!state->narrow) state->multiply = multiply_floats(state->isa);
    float gains[MAX_POINTS][MAX_POINTS];
    filter_transform(gains, points, size);
    TRY(reserve_floats(&state->weights, layer->groups * points * points * packed));
    TRY(reserve_floats(&state->tables, (size + 1) * area));
    float *to = state->weights.data, *halfway = state->tables.data, *whole = halfway + size * area;
    for (int block = 0; block < layer->groups * blocks; block++) {
        int first = block % blocks * FILTER_BLOCK;
        const float *from =
            (const float *)matrix + block / blocks * size * size * channels * filters + first;
        for (int i = 0; i < points; i++) {
            for (Int k = 0; k < size * channels; k++)
                mix_block(halfway + k * FILTER_BLOCK, from + k * filters, size * channels * filters,
                          gains[i], size);
            for (int j = 0; j < points; j++) {
                for (Int k = 0; k < area; k += FILTER_BLOCK)
                    mix_block(whole + k, halfway + k, area, gains[j], size);
                if (state->narrow) narrow_block(state, whole, channels);
                to = pack_panels(to, whole, FILTER_BLOCK, depth,
                                 (int)min(filters - first, FILTER_BLOCK), state->isa);
            }
        }
    }
    release(&state->tables);
    return OK;
}

/* The tiles that are transformed together: those of a band, unless one row of it has too many. */
static Int tiles_at_once(const State *state) {
    int side = state->layer->tile;
    Int tiles =
        state->bands.images * (state->bands.rows / side) * ceil_div(state->sizes.out_width, side);
    Int wanted = max(state->layer->pixels / (side * side), 1);
    Int runs = max(tiles / wanted, 1);
    return runs == 1 ? tiles : round_up(ceil_div(tiles, runs), 6);
}

static Int input_stride(const Layer *layer) {
    return padded_stride(round_up(layer->channels / layer->groups, 16), F32);
}
static Int product_stride(const Layer *layer) {
    return min(round_up(layer->filters / layer->groups, 16), FILTER_BLOCK);
}

/* An odd number of cache lines, so that the points of one tile fall into different sets. */
static Int point_stride(Int tiles, Int tile_stride) {
    return round_up(tiles * tile_stride, 32) + 16;
}

/* The tables have the channels, and the rows of a point's matrix. */
API int plan_winograd(State *state, int threads) {
    const Layer *layer = state->layer;
    const Bands *bands = &state->bands;
    int side = layer->tile, points = points_of(layer);
    plan_bands(state, state->sizes.out_height, state->sizes.out_width, side, 0, threads);
    if (!layer->is_planar && !layer->before) state->bands.staged = 0; /* a tile pads itself */
    Int tiles = tiles_at_once(state);
    Int each =
        point_stride(tiles, input_stride(layer)) + point_stride(tiles, product_stride(layer));
    state->scratch = bands->staged + points * points * each * sizeof(float);
    TRY(reserve(&state->tables, times(layer->channels + tiles, sizeof(Int))));
    Int *table =
        list_windows(state->tables.data, 1, 1, layer->channels, (Strides){.column = sizeof(float)});
    list_windows(table, 1, 1, tiles, (Strides){.column = input_stride(layer) * sizeof(float)});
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
    int writable = (int)sums->tile_stride, depth = winograd_depth(state);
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
static const float *find_input(const Work *work, const Band *band, Tiles *tiles, void *scratch) {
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
    return element(work->call->x, band->image * state->sizes.x.image, F32);
}

/* Rounds transformed tiles in place. */
static void narrow_tiles(const State *state, const Tiles *tiles) {
    for (int point = 0; point < tiles->points * tiles->points; point++) {
        float *x = tiles->transformed + point * tiles->point_stride;
        state->narrow((uint16_t *)x, 2 * tiles->tile_stride, x, tiles->tile_stride, tiles->count,
                      tiles->channels);
    }
}

static void run_winograd(const Work *work, Int task, void *scratch, Transform *transform_input,
                         Transform *transform_output) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    Band band = band_of(state, task, state->sizes.out_height, state->sizes.out_width);
    int side = layer->tile, points = points_of(layer), blocks = blocks_of_group(layer);
    Int rows = ceil_div(band.rows, side), columns = ceil_div(state->sizes.out_width, side);
    Int at_once = tiles_at_once(state), tiles = band.images * rows * columns;
    Tiles input = {.points = points, .side = side, .rows = rows, .columns = columns}, sums = input;

    input.transformed = element(scratch, state->bands.staged, U8);
    input.tile_stride = input_stride(layer);
    input.point_stride = point_stride(at_once, input.tile_stride);
    input.channels = layer->channels / layer->groups;
    const float *x = find_input(work, &band, &input, scratch);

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
                input.x = x + block / blocks * input.channels;
                transform_input(&input);
                if (state->narrow) narrow_tiles(state, &input);
            }
            multiply_tiles(work, &band, &input, &sums, block);
            transform_output(&sums);
        }
    }
    finish_band(work, &band);
}

#define WINOGRAD_KERNEL(n, m)                                                        \
    API void run_winograd_##n##_##m(const Work *work, Int task, void *scratch) {     \
        Isa isa = work->state->isa;                                                  \
        assert(points_of(work->state->layer) == n && work->state->layer->tile == m); \
        run_winograd(work, task, scratch, DISPATCH(isa, transform_input_##n),        \
                     DISPATCH(isa, transform_output_##n##_##m));                     \
    }                                                                                \
    API const Kernel winograd_##n##_##m = {                                          \
        .pack = pack_winograd, .plan = plan_winograd, .run = run_winograd_##n##_##m};
EACH_TILE(WINOGRAD_KERNEL)
