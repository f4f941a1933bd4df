#include "rows.h"

API int plan_rows(State *state, int threads) {
    const Sizes *sizes = &state->sizes;
    Int values = sizes->out_width * state->layer->filters;
    plan_runs(state, sizes->batch * sizes->out_height, values, 12 * values, threads);
    return OK;
}

API void fill_rows(const Work *work, Int first, Int count, Int pixel) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    const Sizes *sizes = &work->call->sizes;
    assert(layer->channels == layer->filters && sizes->x.channel == 1);
    Row row = {
        layer,
        sizes,
        element(work->call->x, first / sizes->out_height * sizes->x.image, layer->x_type),
        state->weights.data,
        first % sizes->out_height,
        output_at(work, pixel, 0, layer->filters),
        1,
    };
    for (Int i = 0; i < count; i += row.count) {
        if (layer->kernel->takes_rows) row.count = min(count - i, sizes->out_height - row.row);
        layer->kernel->row(state->isa, &row);
        row.out.y = element(row.out.y, row.count * sizes->out_width * row.out.stride,
                            row.out.is_bf16 ? BF16 : layer->result_type);
        if ((row.row += row.count) == sizes->out_height) {
            row.row = 0;
            row.x = element(row.x, sizes->x.image, layer->x_type);
        }
    }
    map_after(work, pixel, count * sizes->out_width, 0, layer->filters);
}

API void run_rows(const Work *work, Int task, void *scratch) {
    const Sizes *sizes = &work->state->sizes;
    Int rows = work->state->bands.rows, first = task * rows;
    (void)scratch;
    rows = min(rows, sizes->batch * sizes->out_height - first);
    fill_rows(work, first, rows, first * sizes->out_width);
}
