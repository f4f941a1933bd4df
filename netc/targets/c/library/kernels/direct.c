#include "direct.h"

/* The floats of one group's packed weights. */
static Int packed_floats(const State *state) {
    const Layer *layer = state->layer;
    return depth_of(layer) * round_up(layer->filters / layer->groups, lanes_of(state->isa));
}

API int pack_direct(State *state, const void *matrix) {
    const Layer *layer = state->layer;
    int filters = layer->filters / layer->groups, depth = depth_of(layer);
    Int matrices = layer->groups * max(layer->phases_h * layer->phases_w, 1);
    TRY(reserve_floats(&state->weights, matrices * packed_floats(state)));
    float *to = state->weights.data;
    for (Int i = 0; i < matrices; i++)
        to = pack_panels(to, element(matrix, i * depth * filters, F32), filters, depth, filters,
                         state->isa);
    return OK;
}

API int plan_windows(State *state, Int out_height, Int out_width, int threads) {
    const Layer *layer = state->layer;
    const Bands *bands = &state->bands;
    plan_bands(state, out_height, out_width, 1, 1, threads);
    state->scratch = bands->staged;
    Int entries = depth_of(layer) + bands->images * bands->rows * out_width;
    TRY(reserve(&state->tables, times(entries, sizeof(Int))));
    Strides s = bands->strides;
    Strides taps = {s.row * layer->dilation_h, 0, s.column * layer->dilation_w, s.channel};
    Int *windows = list_windows(state->tables.data, layer->kernel_h, layer->kernel_w,
                                layer->channels / layer->groups, taps);
    Strides steps = {s.image, 0, s.row * layer->stride_h, s.column * layer->stride_w};
    list_windows(windows, bands->images, bands->rows, out_width, steps);
    return OK;
}

API int plan_direct(State *state, int threads) {
    return plan_windows(state, state->sizes.out_height, state->sizes.out_width, threads);
}

API Product group_product(const State *state, const void *x, int group, Int number) {
    const Layer *layer = state->layer;
    const Int *tables = state->tables.data;
    return (Product){
        .x = element(x, group * (layer->channels / layer->groups) * state->bands.strides.channel,
                     state->staged_type),
        .rows = tables + depth_of(layer),
        .taps = tables,
        .depth = depth_of(layer),
        .weights = (const float *)state->weights.data + number * packed_floats(state),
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
        multiply(state->isa, &product);
    }
    finish_band(work, &band);
}

API const Kernel direct = {.pack = pack_direct, .plan = plan_direct, .run = run_direct};
