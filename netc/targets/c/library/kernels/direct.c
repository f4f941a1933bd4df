#include "direct.h"

/* The words of one group's packed weights. */
static Int packed_words(const State *state) {
    const Layer *layer = state->layer;
    return depth_of(layer) * round_up(layer->filters / layer->groups, lanes_of(state->isa));
}

static int pack_matrices(State *state, const float *words) {
    const Layer *layer = state->layer;
    int filters = layer->filters / layer->groups, depth = depth_of(layer);
    Int matrices = layer->groups * max(layer->phases_h * layer->phases_w, 1);
    TRY(reserve_floats(&state->weights, matrices * packed_words(state)));
    float *to = state->weights.data;
    for (Int i = 0; i < matrices; i++)
        to = pack_panels(to, words + i * depth * filters, filters, depth, filters, state->isa);
    return OK;
}

API int pack_direct(State *state, const void *matrix) {
    state->multiply = multiply_floats(state->isa);
    return pack_matrices(state, matrix);
}

API int pack_words(State *state, const void *matrix) {
    const Layer *layer = state->layer;
    Type type = layer->kernel->weight_type;
    Runs runs = runs_of(layer);
    Int channels = layer->channels / layer->groups, filters = layer->filters / layer->groups;
    Int per_word = 4 / size_of(type);
    Block joined = {0};
    TRY(reserve_floats(&joined, times(layer->groups * depth_of(layer), filters)));
    memset(joined.data, 0, joined.bytes);
    for (Int row = 0; row < layer->groups * runs.outer; row++)
        for (Int column = 0; column < layer->kernel_w; column++)
            for (Int c = 0; c < channels; c++, matrix = element(matrix, filters, type)) {
                Int run = row * runs.inner + (runs.is_along_rows ? c : column);
                Int place = runs.is_along_rows ? column : c;
                Int first =
                    (run * runs.words + place / per_word) * filters * per_word + place % per_word;
                scatter(element(joined.data, first, type), per_word, matrix, filters, type);
            }
    int status = pack_matrices(state, joined.data);
    release(&joined);
    return status;
}

API int plan_windows(State *state, Int out_height, Int out_width, int threads) {
    const Layer *layer = state->layer;
    const Bands *bands = &state->bands;
    plan_bands(state, out_height, out_width, 1, 1, threads);
    state->scratch = bands->staged;
    Strides s = bands->strides;
    Int entries = depth_of(layer) + bands->images * bands->rows * out_width;
    TRY(reserve(&state->tables, times(entries, sizeof(Int))));
    Int size = size_of(layer->kernel->weight_type), row = s.row * size, column = s.column * size;
    Runs runs = runs_of(layer);
    Strides taps = {row * layer->dilation_h, 0, column * layer->dilation_w, 4 * s.channel};
    if (runs.is_along_rows) taps = (Strides){taps.image, 0, s.channel * size, 4};
    Int *windows = list_windows(state->tables.data, runs.outer, runs.inner, runs.words, taps);
    Strides steps = {s.image * size, 0, row * layer->stride_h, column * layer->stride_w};
    list_windows(windows, bands->images, bands->rows, out_width, steps);
    return OK;
}

API int plan_direct(State *state, int threads) {
    return plan_windows(state, state->sizes.out_height, state->sizes.out_width, threads);
}

API Product group_product(const State *state, const void *x, int group, Int number) {
    const Layer *layer = state->layer;
    const Int *tables = state->tables.data;
    Int first = group * (layer->channels / layer->groups) * state->bands.strides.channel;
    return (Product){
        .x = element(x, first, layer->kernel->weight_type),
        .rows = tables + depth_of(layer),
        .taps = tables,
        .depth = depth_of(layer),
        .weights = element(state->weights.data, number * packed_words(state), F32),
        .end = layer->filters / layer->groups,
    };
}

API void run_direct(const Work *work, Int task, void *scratch) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    Band band = band_of(state, task, state->sizes.out_height, state->sizes.out_width);
    const void *x = stage(work, &band, scratch);
    int blocks = blocks_of_group(layer), filters = layer->filters / layer->groups;
    for (int group = band.first / blocks; group * blocks < band.end; group++) {
        Product product = group_product(state, x, group, group);
        product.count = band.pixels;
        product.first = (int)max(band.first - group * blocks, 0) * FILTER_BLOCK;
        product.end = (int)min((band.end - group * blocks) * FILTER_BLOCK, filters);
        product.weights = element(product.weights, (Int)product.first * product.depth, F32);
        product.out = output_at(work, band.pixel, group * filters, group * filters + product.end);
        state->multiply(&product);
    }
    finish_band(work, &band);
}

API const Kernel direct = {.pack = pack_direct, .plan = plan_direct, .run = run_direct};
