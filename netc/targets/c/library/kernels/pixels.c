#include "pixels.h"

API int plan_pixels(State *state, int threads) {
    int filters = state->layer->filters;
    plan_runs(state, state->sizes.height, 8 * filters, 4 * filters, threads);
    Int floats = round_up(filters, 16) + round_up(state->layer->size, 16);
    state->scratch = (state->bands.rows + 1) * floats * sizeof(float);
    return OK;
}

API Span span_of(const Work *work, Int task) {
    const Layer *layer = work->state->layer;
    const Call *call = work->call;
    Int rows = work->state->bands.rows, pixel = task * rows, x_stride = call->sizes.x.row;
    assert(layer->channels == layer->filters && call->sizes.width == 1);
    return (Span){
        .y = element(call->y, pixel * call->y_stride, layer->y_type),
        .x = call->x ? element(call->x, pixel * x_stride, layer->x_type) : NULL,
        .y_stride = call->y_stride,
        .x_stride = x_stride,
        .pixel = pixel,
        .count = min(rows, call->sizes.height - pixel),
        .end = layer->filters,
        .writable = call->writable,
        .operands = call->after,
    };
}
