/* The driver of the layers that take each pixel by itself. All pixels count as one column. */

static int plan_pixels(State *state, int threads) {
    int filters = state->layer->filters;
    plan_runs(state, state->sizes.height, 8 * filters, 4 * filters, threads);
    state->scratch =
        (state->bands.rows + 1) * (round_up(filters, 16) + round_up(state->layer->width, 16));
    return OK;
}

static Span span_of(const Work *work, Int task) {
    const Call *call = work->call;
    Int rows = work->state->bands.rows, pixel = task * rows, x_stride = call->sizes.x.row;
    return (Span){call->y + pixel * call->y_stride, call->x ? call->x + pixel * x_stride : NULL,
                  call->y_stride, x_stride, pixel, least(rows, call->sizes.height - pixel),
                  0, work->state->layer->filters, call->room, call->after};
}
