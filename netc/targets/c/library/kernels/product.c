#include "product.h"

#include "../epilogue.h"

#define SIMD_SOURCE "simd/float_dot.h"
#include "../each_isa.h"

#define SUMS floats
#define FORM float
#define SIMD_SOURCE "simd/product.h"
#include "../each_isa.h"
#undef FORM
#undef SUMS

API Multiply *multiply_floats(Isa isa) { return DISPATCH(isa, multiply_float); }

API int lanes_of(Isa isa) { return DISPATCH(isa, LANES); }

API float *pack_panel(float *to, const float *from, Int stride, Int depth, int width, int present) {
    for (Int k = 0; k < depth; k++, to += width, from += stride) {
        if (present >= width) {
            for (int f = 0; f < width; f += 4) memcpy(to + f, from + f, 4 * sizeof(float));
        } else {
            memcpy(to, from, present * sizeof(float));
            memset(to + present, 0, (width - present) * sizeof(float));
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
