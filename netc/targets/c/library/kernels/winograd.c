/* Winograd's convolution: a tile of m x m results of a k x k window takes n x n multiplications,
   where n = m + k - 1.

   Tiles and filters are read as polynomials and evaluated at n points: 0, pairs of opposite
   numbers, and infinity where n is even. Each of the n x n points is then one matrix product over
   the channels. */

#include "winograd.h"

#include "../epilogue.h"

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

#define SIMD_SOURCE "simd/winograd.h"
#include "../each_isa.h"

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

/* Rounds a matrix [channels, FILTER_BLOCK] in place, to words that hold two channels each. */
static void narrow_block(const State *state, float *matrix, Int channels) {
    for (Int c = 0; c < channels; c += 2) {
        uint16_t pair[2][FILTER_BLOCK], words[2 * FILTER_BLOCK];
        state->narrow(pair[0], FILTER_BLOCK, matrix + c * FILTER_BLOCK, FILTER_BLOCK, 2,
                      FILTER_BLOCK);
        for (int i = 0; i < 2; i++) scatter(words + i, 2, pair[i], FILTER_BLOCK, BF16);
        memcpy(matrix + c / 2 * FILTER_BLOCK, words, sizeof words);
    }
}

/* For each group and block of filters, the packed matrices of the points follow each other. */
API int pack_winograd(State *state, const void *matrix) {
    const Layer *layer = state->layer;
    int size = layer->kernel_h, points = points_of(layer), blocks = blocks_of_group(layer);
    Int channels = layer->channels / layer->groups, filters = layer->filters / layer->groups;
    Int area = channels * FILTER_BLOCK, depth = tile_depth(state);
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

#define WINOGRAD_KERNEL(n, m)                                                        \
    API void run_winograd_##n##_##m(const Work *work, Int task, void *scratch) {     \
        Isa isa = work->state->isa;                                                  \
        assert(points_of(work->state->layer) == n && work->state->layer->tile == m); \
        run_tiles(work, task, scratch, DISPATCH(isa, transform_input_##n),           \
                  DISPATCH(isa, transform_output_##n##_##m));                        \
    }                                                                                \
    API const Kernel winograd_##n##_##m = {                                          \
        .pack = pack_winograd, .plan = plan_tiles, .run = run_winograd_##n##_##m};
EACH_TILE(WINOGRAD_KERNEL)
