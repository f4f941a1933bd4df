/* The driver of the layers whose window stays within each channel. They go row by row. */

typedef struct Row {
    const Layer *layer;
    const Sizes *sizes;
    const float *x; /* the image */
    const float *weights; /* [taps, channels] */
    Int row;
    Output out;
} Row;

/* The taps of a window from `start` on that fall on `extent` cells: from `*first` to the result. */
HELPER int taps_inside(Int start, Int extent, int taps, int gap, int *first) {
    if (gap == 1) {
        *first = (int)most(-start, 0);
        return (int)least(taps, extent - start);
    }
    *first = (int)ceil_div(most(-start, 0), gap);
    return (int)least(taps, ceil_div(most(extent - start, 0), gap));
}

static int plan_rows(State *state, int threads) {
    const Sizes *sizes = &state->sizes;
    Int floats = sizes->out_width * state->layer->filters;
    plan_runs(state, sizes->batch * sizes->out_height, floats, 12 * floats, threads);
    return OK;
}

static void run_rows(const Work *work, Int task, void (*compute)(const Row *)) {
    const State *state = work->state;
    const Sizes *sizes = &state->sizes;
    int filters = state->layer->filters;
    Int first = task * state->bands.rows, end = least(first + state->bands.rows, sizes->batch * sizes->out_height);
    Row row = {state->layer, sizes, work->call->x + first / sizes->out_height * sizes->x.image, state->weights.data,
               first % sizes->out_height, output_at(work, first * sizes->out_width, 0, filters)};
    for (Int i = first; i < end; i++) {
        compute(&row);
        row.out.y += sizes->out_width * row.out.stride;
        if (++row.row == sizes->out_height) {
            row.row = 0;
            row.x += sizes->x.image;
        }
    }
    map_after(work, first * sizes->out_width, (end - first) * sizes->out_width, 0, filters);
}
