/* Deconvolution, as a convolution of stride 1 for each phase of its stride.

   Window (i, j) of phase (a, b) gives the pixel (i * phases_down + a - trim_top,
   j * phases_across + b - trim_left), so no zeros are multiplied and no sums are scattered. */

static Int coarse_height(const State *state) {
    return ceil_div(state->sizes.out_height + state->layer->trim_top, state->layer->phases_down);
}

static Int coarse_width(const State *state) {
    return ceil_div(state->sizes.out_width + state->layer->trim_left, state->layer->phases_across);
}

static int plan_phases(State *state, int threads) {
    return plan_windows(state, coarse_height(state), coarse_width(state), threads);
}

/* The row of the result that begins at `pixel`, from the windows that begin at `window`. */
static void spread_phases(const Work *work, const float *x, Int window, Int pixel, int phase_down) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    int step = layer->phases_across, filters = layer->filters / layer->groups;
    for (int phase = 0; phase < step; phase++) {
        Int skipped = ceil_div(most(layer->trim_left - phase, 0), step);
        Int column = skipped * step + phase - layer->trim_left;
        for (int group = 0; column < state->sizes.out_width && group < layer->groups; group++) {
            Product product =
                group_product(state, x, group, (phase_down * step + phase) * layer->groups + group);
            product.rows += window + skipped;
            product.count = ceil_div(state->sizes.out_width - column, step);
            product.out = output_at(work, pixel + column, group * filters, (group + 1) * filters);
            product.out.stride *= step;
            product.out.residual_stride *= step;
            state->isa->multiply(&product);
        }
    }
    map_after(work, pixel, state->sizes.out_width, 0, layer->filters);
}

static void run_phases(const Work *work, Int task, float *scratch) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    const Sizes *sizes = &state->sizes;
    Band band = band_of(state, task, coarse_height(state), coarse_width(state));
    const float *x = stage(work, &band, scratch);
    for (int phase = 0; phase < layer->phases_down; phase++)
        for (Int i = 0; i < band.images * band.rows; i++) {
            Int row = (band.row + i % band.rows) * layer->phases_down + phase - layer->trim_top;
            Int pixel = ((band.image + i / band.rows) * sizes->out_height + row) * sizes->out_width;
            if (row >= 0 && row < sizes->out_height)
                spread_phases(work, x, i * coarse_width(state), pixel, phase);
        }
}

static const Kernel phases = {.pack = pack_direct, .plan = plan_phases, .run = run_phases};
