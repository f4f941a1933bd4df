#include "recurrence.h"

#include "../vector_math.h"

/* One sequence at one step. `h` gets `y` times the next step's `cont`, for the next product. */
typedef struct {
    const float *sums;
    float *y, *h, *c;
    float cont, next_cont;
    int hidden;
} Cell;

#define SIMD_SOURCE "simd/recurrence.h"
#include "../each_isa.h"

API int run_recurrence(Net *net, int product, const Recurrence *r) {
    const Layer *layer = net->states[product].layer;
    int hidden = layer->channels, gates = layer->filters;
    assert(r->steps > 0 && gates == (r->c ? 4 : 1) * hidden);
    Call call = {
        .sizes = {r->batch, 1, 1, 1, 1, {hidden, 1, hidden, hidden}},
        .x = r->h,
        .y = r->sums,
        .y_stride = gates,
        .residual_stride = r->row_stride,
        .writable = gates,
    };
    for (Int n = 0; n < r->batch; n++)
        for (int i = 0; i < hidden; i++) r->h[n * hidden + i] *= r->cont[n];
    for (Int t = 0; t < r->steps; t++) {
        call.residual = r->driven + t * r->step_stride;
        TRY(run_layer(net, product, &call));
        for (Int n = 0, row = t * r->batch; n < r->batch; n++, row++) {
            Cell cell = {
                .sums = r->sums + n * gates,
                .y = r->y + row * hidden,
                .h = r->h + n * hidden,
                .c = r->c ? r->c + n * hidden : NULL,
                .cont = r->cont[row],
                .next_cont = t + 1 < r->steps ? r->cont[row + r->batch] : 1,
                .hidden = hidden,
            };
            DISPATCH(net->isa, update_cell)(&cell);
        }
    }
    return OK;
}
