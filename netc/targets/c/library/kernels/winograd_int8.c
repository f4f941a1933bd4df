/* Winograd's F(4x4, 3x3) on bytes, in 16-bit integers. It gives the very sums of `direct_int8`.

   The points are 0, 1, -1, 2, -2 and infinity, and the fractions are scaled away. An input then
   grows at most 100-fold and a weight 144-fold, so both fit 16 bits. The products wrap around in 32
   bits, and leave 576 times each sum. That can be undone for sums below 2^25. */

#include "../requantize.h"
#include "tiles.h"

#define SIMD_SOURCE "simd/winograd_int8.h"
#include "../each_isa.h"

#define SUMS words
#define FORM native_pairs
#define SIMD_SOURCE "simd/product.h"
#include "../each_isa.h"
#undef FORM
#define FORM emulated_pairs
#define SIMD_SOURCE "simd/product.h"
#include "../each_isa.h"
#undef FORM
#undef SUMS

/* NEON's dot product of bytes does four times the work of its products of 16 bits. */
static int suits_winograd_int8(Isa isa) { return isa != NEON || !has_byte_dot(isa); }

/* Evaluates three taps, `step` apart, at the six points. */
static void filter_to_points(int *y, int y_step, const int *w, int step) {
    int a = w[0], b = w[step], c = w[2 * step];
    int points[6] = {
        6 * a, -4 * (a + b + c), -4 * (a - b + c), a + 2 * b + 4 * c, a - 2 * b + 4 * c, 6 * c};
    for (int i = 0; i < 6; i++) y[i * y_step] = points[i];
}

/* Writes [36 points, words, FILTER_BLOCK, 2 channels] from [9 taps, channels, `stride` filters]. */
static void transform_filters(int16_t *y, const int8_t *w, Int channels, Int stride, int filters) {
    Int point_stride = round_up(channels, 2) * FILTER_BLOCK;
    memset(y, 0, 36 * point_stride * sizeof *y);
    for (Int c = 0; c < channels; c++)
        for (int f = 0; f < filters; f++) {
            int taps[9], halfway[18], whole[36];
            for (int i = 0; i < 9; i++) taps[i] = w[(i * channels + c) * stride + f];
            for (int j = 0; j < 3; j++) filter_to_points(halfway + j, 3, taps + j, 3);
            for (int i = 0; i < 6; i++) filter_to_points(whole + 6 * i, 1, halfway + 3 * i, 1);
            int16_t *to = y + (c / 2 * FILTER_BLOCK + f) * 2 + c % 2;
            for (int i = 0; i < 36; i++) to[i * point_stride] = (int16_t)whole[i];
        }
}

static int pack_winograd_int8(State *state, const void *matrix) {
    const Layer *layer = state->layer;
    Isa isa = state->isa;
    assert(layer->kernel_h == 3 && layer->kernel_w == 3 && layer->tile == 4);
    state->multiply = has_byte_dot(isa) ? DISPATCH(isa, multiply_native_pairs) : DISPATCH(isa, multiply_emulated_pairs);
    Int channels = layer->channels / layer->groups, filters = layer->filters / layer->groups;
    Int depth = tile_depth(state), area = depth * FILTER_BLOCK, blocks = blocks_of_group(layer);
    TRY(reserve_floats(&state->weights,
                       layer->groups * 36 * depth * round_up(filters, lanes_of(isa))));
    TRY(reserve_floats(&state->tables, 36 * area));
    float *to = state->weights.data, *words = state->tables.data;
    for (Int block = 0; block < layer->groups * blocks; block++) {
        Int first = block % blocks * FILTER_BLOCK;
        int count = (int)min(filters - first, FILTER_BLOCK);
        const int8_t *from = element(matrix, block / blocks * 9 * channels * filters + first, S8);
        transform_filters(state->tables.data, from, channels, filters, count);
        for (int point = 0; point < 36; point++)
            to = pack_panels(to, words + point * area, FILTER_BLOCK, depth, count, isa);
    }
    release(&state->tables);
    return OK;
}

static void run_winograd_int8(const Work *work, Int task, void *scratch) {
    Isa isa = work->state->isa;
    run_tiles(work, task, scratch, DISPATCH(isa, transform_bytes), DISPATCH(isa, transform_words));
}

API const Kernel winograd_int8 = {.weight_type = S8,
                                  .suits = suits_winograd_int8,
                                  .pack = pack_winograd_int8,
                                  .plan = plan_tiles,
                                  .run = run_winograd_int8};
