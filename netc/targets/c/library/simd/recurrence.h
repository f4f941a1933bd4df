/* The cell of an LSTM, whose gates are in the order i, f, o, g, or of an RNN. */

#ifndef ISA
#include "../kernels/recurrence.c"
#else

LEAF void SIMD(update_cell)(const Cell *cell) {
    for (int i = 0, hidden = cell->hidden; i < hidden; i += LANES) {
        const float *sums = cell->sums + i;
        vec h;
        if (cell->c) {
            vec kept = cell->cont * sigmoid(load(sums + hidden)) * load(cell->c + i);
            vec c = kept + sigmoid(load(sums)) * hyperbolic_tangent(load(sums + 3 * hidden));
            store_some(cell->c + i, c, hidden - i);
            h = sigmoid(load(sums + 2 * hidden)) * hyperbolic_tangent(c);
        } else {
            h = hyperbolic_tangent(load(sums));
        }
        store_some(cell->y + i, h, hidden - i);
        store_some(cell->h + i, h * cell->next_cont, hidden - i);
    }
}

#endif
