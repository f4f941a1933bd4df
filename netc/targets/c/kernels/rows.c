/* The driver of the layers whose window stays within each channel. They go row by row. */

struct Row {
    const Layer *layer;
    const Sizes *sizes;
    const float *x;       /* the image */
    const float *weights; /* [taps, channels] */
    Int row;
    Output out;
};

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

/* Computes `count` rows from `first` on, counted through all images, and puts them at `pixel`. */
static void fill_rows(const Work *work, Int first, Int count, Int pixel) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    const Sizes *sizes = &work->call->sizes;
    Row row = {
        layer, sizes, work->call->x + first / sizes->out_height * sizes->x.image,
        state->weights.data, first % sizes->out_height, output_at(work, pixel, 0, layer->filters),
    };
    for (Int i = 0; i < count; i++) {
        layer->kernel->row(state->isa, &row);
        row.out.y += sizes->out_width * row.out.stride;
        if (++row.row == sizes->out_height) {
            row.row = 0;
            row.x += sizes->x.image;
        }
    }
    map_after(work, pixel, count * sizes->out_width, 0, layer->filters);
}

static void run_rows(const Work *work, Int task, float *scratch) {
    const Sizes *sizes = &work->state->sizes;
    Int rows = work->state->bands.rows, first = task * rows;
    (void)scratch;
    rows = least(rows, sizes->batch * sizes->out_height - first);
    fill_rows(work, first, rows, first * sizes->out_width);
}
