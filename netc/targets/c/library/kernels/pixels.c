#include "pixels.h"

API int plan_pixels(State *state, int threads) {
    int filters = state->layer->filters;
    plan_runs(state, state->sizes.height, 8 * filters, 4 * filters, threads);
    Int floats = round_up(filters, 16) + round_up(state->layer->size, 16);
    floats = (state->bands.rows + 1) * floats + state->bands.rows * result_stride(state->layer);
    state->scratch = floats * sizeof(float);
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

API void run_pixels(const Work *work, Int task, float *scratch, PixelFunction *function) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    const Span whole = span_of(work, task);
    Int stride = result_stride(layer);
    Span span = whole, first = whole, last = whole;
    first.y = scratch, first.y_stride = first.writable = (int)stride;
    if (layer->before) {
        first.operands = work->call->before;
        layer->before(state->isa, &first);
        span.x = scratch, span.x_stride = stride;
    }
    if (layer->y_type != F32) span.y = scratch, span.y_stride = span.writable = (int)stride;
    function(state, &span, scratch + state->bands.rows * stride);
    last.x = span.y, last.x_stride = span.y_stride;
    if (layer->after) layer->after(state->isa, &last);
}
