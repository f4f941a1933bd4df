/* The direct convolution on the dot product of bfloat16. */

#include "bf16.h"
#include "direct.h"

static int pack_direct_bf16(State *state, const void *matrix) {
    use_bf16_dot(state);
    return pack_words(state, matrix);
}

/* The strides of the rounded copy. A row of a plane has a zero after it, for an odd window. */
static Strides narrow_strides(const State *state) {
    const Bands *bands = &state->bands;
    Int channels = state->layer->channels, line = round_up(bands->width + 1, 32);
    if (state->layer->is_planar)
        return (Strides){channels * bands->height * line, bands->height * line, line, 1};
    Int column = padded_stride(round_up(channels, 32), BF16);
    return (Strides){bands->height * bands->width * column, 1, bands->width * column, column};
}

static void narrow_image(const State *state, uint16_t *y, const float *x, Int rows) {
    Strides from = state->bands.strides, to = narrow_strides(state);
    int channels = state->layer->channels;
    Int width = state->bands.width;
    if (state->layer->is_planar) {
        for (int c = 0; c < channels; c++, y += to.channel, x += from.channel) {
            state->narrow(y, to.row, x, from.row, rows, (int)width);
            for (Int row = 0; row < rows; row++) y[row * to.row + width] = 0;
        }
    } else if (from.row == width * from.column) {
        state->narrow(y, to.column, x, from.column, rows * width, channels);
    } else {
        for (Int row = 0; row < rows; row++)
            state->narrow(y + row * to.row, to.column, x + row * from.row, from.column, width,
                          channels);
    }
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
    assert(state->layer->groups == 1 ||
           (state->layer->channels / state->layer->groups % 2 == 0 && !state->layer->is_planar));
    Band band = band_of(state, task, state->sizes.out_height, state->sizes.out_width);
    const float *x = stage(work, &band, scratch);
    uint16_t *copy = element(scratch, state->bands.staged, U8);
    for (Int image = 0; image < band.images; image++)
        narrow_image(state, copy + image * narrow_strides(state).image,
                     x + image * state->bands.strides.image, rows_read(state, &band));
    multiply_band(work, &band, copy);
}

API const Kernel direct_bf16 = {.weight_type = BF16,
                                .suits = has_bf16_dot,
                                .pack = pack_direct_bf16,
                                .plan = plan_direct_bf16,
                                .run = run_direct_bf16};
