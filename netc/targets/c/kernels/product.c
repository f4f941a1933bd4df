/* The matrix product under every dense kernel, and the packing of its weights.

   Element k of pixel i lies at x[rows[i] + taps[k]]. The two tables stand for any stride, dilation
   and layout, so no window is ever copied out. */

typedef struct Product {
    const float *x;
    const Int *rows, *taps;
    Int count;
    int depth;
    const float *weights; /* packed, from the filter `first` on */
    int first, end;       /* filters; `first` begins a block */
    Output out;
} Product;

/* The vectors of filters in the panel at `filter`. A last odd one joins its neighbours, since a
   tile of one vector spends its time on loads. */
HELPER int panel_vectors(int filter, int end, int lanes, int panel) {
    int left = (int)ceil_div(least(end - filter, FILTER_BLOCK - filter % FILTER_BLOCK), lanes);
    return left == 3 ? 3 : (int)least(left, panel);
}

/* Copies `width` columns of a matrix, of which it has only `present`. Returns where that ends. */
static float *pack_panel(float *to, const float *from, Int stride, Int depth, int width,
                         int present) {
    for (Int k = 0; k < depth; k++, to += width, from += stride) {
        if (present >= width) {
            for (int f = 0; f < width; f += 4) memcpy(to + f, from + f, 4 * sizeof(float));
        } else {
            for (int f = 0; f < width; f++) to[f] = f < present ? from[f] : 0;
        }
    }
    return to;
}

/* Lays a matrix [depth, filters] out in the order in which `multiply` reads it. */
static float *pack_panels(float *to, const float *from, Int stride, Int depth, int filters,
                          const Isa *isa) {
    for (int filter = 0, width; filter < filters; filter += width) {
        width = panel_vectors(filter, filters, isa->lanes, isa->panel) * isa->lanes;
        to = pack_panel(to, from + filter, stride, depth, width, filters - filter);
    }
    return to;
}
