#include "product.h"

#include "../epilogue.h"

/* The vectors of filters in the panel at `filter`. A last odd one joins its neighbours, since a
   microkernel of one vector spends its time on loads. */
HELPER int panel_vectors(int filter, int end, int lanes, int panel) {
    int left = (int)ceil_div(min(end - filter, FILTER_BLOCK - filter % FILTER_BLOCK), lanes);
    return left == 3 ? 3 : (int)min(left, panel);
}

#define SIMD_SOURCE "simd/product.h"
#include "../each_isa.h"

API void multiply(Isa isa, const Product *product) {
    assert(product->depth > 0 && product->first % FILTER_BLOCK == 0);
    assert(product->end <= product->out.writable);
    DISPATCH(isa, multiply_floats)(product);
}

API int lanes_of(Isa isa) { return DISPATCH(isa, LANES); }

API float *pack_panel(float *to, const float *from, Int stride, Int depth, int width, int present) {
    for (Int k = 0; k < depth; k++, to += width, from += stride) {
        if (present >= width) {
            for (int f = 0; f < width; f += 4) memcpy(to + f, from + f, 4 * sizeof(float));
        } else {
            for (int f = 0; f < width; f++) to[f] = f < present ? from[f] : 0;
        }
    }
    return to;
}

API float *pack_panels(float *to, const float *from, Int stride, Int depth, int filters, Isa isa) {
    for (int filter = 0, width; filter < filters; filter += width) {
        width = panel_vectors(filter, filters, lanes_of(isa), DISPATCH(isa, NR)) * lanes_of(isa);
        to = pack_panel(to, from + filter, stride, depth, width, filters - filter);
    }
    return to;
}
