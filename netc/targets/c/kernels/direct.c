/* Convolution as one matrix product for each band and group, of any stride and dilation.

   The weights file has a matrix [taps * channels, filters] for each group. */

HELPER int depth_of(const Layer *layer) {
    return layer->height * layer->width * (layer->channels / layer->groups);
}

/* The floats of one group's packed weights. */
HELPER Int packed_floats(const State *state) {
    const Layer *layer = state->layer;
    return depth_of(layer) * round_up(layer->filters / layer->groups, state->isa->lanes);
}

static int pack_direct(State *state, const float *matrix) {
    const Layer *layer = state->layer;
    int filters = layer->filters / layer->groups, depth = depth_of(layer);
    Int matrices = layer->groups * most(layer->phases_down * layer->phases_across, 1);
    TRY(reserve_floats(&state->weights, matrices * packed_floats(state)));
    float *to = state->weights.data;
    for (Int i = 0; i < matrices; i++)
        to = pack_panels(to, matrix + i * depth * filters, filters, depth, filters, state->isa);
    return OK;
}

/* The tables have the taps, and then the windows. */
static int plan_windows(State *state, Int out_height, Int out_width, int threads) {
    const Layer *layer = state->layer;
    const Bands *bands = &state->bands;
    plan_bands(state, out_height, out_width, 1, 1, threads);
    state->scratch = bands->staged;
    Int entries = depth_of(layer) + bands->images * bands->rows * out_width;
    TRY(reserve(&state->tables, times(entries, sizeof(Int))));
    Strides s = bands->strides;
    Strides taps = {s.row * layer->gap_down, 0, s.column * layer->gap_across, s.channel};
    Int *windows = list_windows(state->tables.data, layer->height, layer->width,
                                layer->channels / layer->groups, taps);
    Strides steps = {s.image, 0, s.row * layer->down, s.column * layer->across};
    list_windows(windows, bands->images, bands->rows, out_width, steps);
    return OK;
}

HELPER int plan_direct(State *state, int threads) {
    return plan_windows(state, state->sizes.out_height, state->sizes.out_width, threads);
}

/* The product of one group with matrix `number`, for all its filters and still without pixels. */
HELPER Product group_product(const State *state, const float *x, int group, Int number) {
    const Layer *layer = state->layer;
    const Int *tables = state->tables.data;
    return (Product){
        .x = x + group * (layer->channels / layer->groups) * state->bands.strides.channel,
        .rows = tables + depth_of(layer),
        .taps = tables,
        .depth = depth_of(layer),
        .weights = (const float *)state->weights.data + number * packed_floats(state),
        .end = layer->filters / layer->groups,
    };
}

HELPER void run_direct(const Work *work, Int task, float *scratch) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    Band band = band_of(state, task, state->sizes.out_height, state->sizes.out_width);
    const float *x = stage(work, &band, scratch);
    int blocks = blocks_of_group(layer), filters = layer->filters / layer->groups;
    for (int group = band.first / blocks; group * blocks < band.end; group++) {
        Product product = group_product(state, x, group, group);
        product.count = band.pixels;
        product.first = (int)most(band.first - group * blocks, 0) * FILTER_BLOCK;
        product.end = (int)least((band.end - group * blocks) * FILTER_BLOCK, filters);
        product.weights += (Int)product.first * product.depth;
        product.out = output_at(work, band.pixel, group * filters, group * filters + product.end);
        state->isa->multiply(&product);
    }
    finish_band(work, &band);
}

/* A deconvolution needs only the functions. */
__attribute__((unused))
static const Kernel direct = {.pack = pack_direct, .plan = plan_direct, .run = run_direct};
