/* The matrix product under every dense kernel, and the packing of its weights.

   Word k of pixel i lies rows[i] + taps[k] bytes from x. The two tables stand for any stride,
   dilation and layout, so no window is ever copied out. */

#ifndef NETC_PRODUCT_H
#define NETC_PRODUCT_H

#include "../layer.h"

struct Product {
    const void *x;
    const Int *rows, *taps;
    Int count;
    int depth;
    const void *weights; /* packed, from the filter `first` on */
    int first, end;      /* filters; `first` begins a block */
    Output out;
};

API Multiply *multiply_floats(Isa isa);

/* The vectors of filters in the panel at `filter`. A last odd one joins its neighbours, since a
   microkernel of one vector spends its time on loads. */
HELPER int panel_vectors(int filter, int end, int lanes, int panel) {
    int left = (int)ceil_div(min(end - filter, FILTER_BLOCK - filter % FILTER_BLOCK), lanes);
    return left == 3 ? 3 : (int)min(left, panel);
}

/* The floats of a vector. Packed weights have a whole number of vectors of filters. */
API int lanes_of(Isa isa);

/* Copies `width` columns of a matrix, of which it has only `present`. Returns where that ends. */
API float *pack_panel(float *to, const float *from, Int stride, Int depth, int width, int present);

/* Lays a matrix [depth, filters] out in the order in which `multiply` reads it. */
API float *pack_panels(float *to, const float *from, Int stride, Int depth, int filters, Isa isa);

#endif
