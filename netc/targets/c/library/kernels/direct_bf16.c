/* The direct convolution on the dot product of bfloat16. */

#include "bf16.h"
#include "direct.h"

static int pack_direct_bf16(State *state, const void *matrix) {
    use_bf16_dot(state);
    return pack_words(state, matrix);
}

/* The strides of the rounded copy. */
static Strides narrow_strides(const State *state) {
    const Bands *bands = &state->bands;
    Int column = padded_stride(round_up(state->layer->channels, 32), BF16);
    return (Strides){bands->height * bands->width * column, 1, bands->width * column, column};
}

static int plan_direct_bf16(State *state, int threads) {
    const Sizes *sizes = &state->sizes;
    plan_bands(state, sizes->out_height, sizes->out_width, 1, 1, threads);
    Strides strides = narrow_strides(state);
    state->scratch = state->bands.staged + state->bands.images * strides.image * size_of(BF16);
    return list_tables(state, sizes->out_width, strides);
}

static void run_direct_bf16(const Work *work, Int task, void *scratch) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    assert(layer->groups == 1 || layer->channels / layer->groups % 2 == 0);
    Band band = band_of(state, task, state->sizes.out_height, state->sizes.out_width);
    const float *x = stage(work, &band, scratch);
    uint16_t *copy = element(scratch, state->bands.staged, U8);
    Strides from = state->bands.strides, to = narrow_strides(state);
    Int rows = rows_read(state, &band), width = state->bands.width;
    int is_one_run = from.row == width * from.column;
    for (Int image = 0; image < band.images; image++)
        for (Int row = 0; row < (is_one_run ? 1 : rows); row++)
            state->narrow(copy + image * to.image + row * to.row, to.column,
                          x + image * from.image + row * from.row, from.column,
                          is_one_run ? rows * width : width, layer->channels);
    multiply_band(work, &band, copy);
}

API const Kernel direct_bf16 = {.weight_type = BF16,
                                .suits = has_bf16_dot,
                                .pack = pack_direct_bf16,
                                .plan = plan_direct_bf16,
                                .run = run_direct_bf16};
