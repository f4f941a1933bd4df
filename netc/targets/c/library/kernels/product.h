/* The matrix product under every dense kernel, and the packing of its weights.

   Element k of pixel i lies at x[rows[i] + taps[k]]. The two tables stand for any stride, dilation
   and layout, so no window is ever copied out. */

#ifndef NETC_PRODUCT_H
#define NETC_PRODUCT_H

#include "../layer.h"

typedef struct {
    const void *x;
    const Int *rows, *taps;
    Int count;
    int depth;
    const void *weights; /* packed, from the filter `first` on */
    int first, end;      /* filters; `first` begins a block */
    Output out;
} Product;

API void multiply(Isa isa, const Product *product);

/* The floats of a vector. Packed weights have a whole number of vectors of filters. */
API int lanes_of(Isa isa);

/* Copies `width` columns of a matrix, of which it has only `present`. Returns where that ends. */
API float *pack_panel(float *to, const float *from, Int stride, Int depth, int width, int present);

/* Lays a matrix [depth, filters] out in the order in which `multiply` reads it. */
API float *pack_panels(float *to, const float *from, Int stride, Int depth, int filters, Isa isa);

#endif
