/* A row of a depthwise deconvolution. Each result gathers the few inputs that reach it. */

/* The inputs that reach a result: from `last` back, with the taps from `tap` on in strides. */
typedef struct {
    Int last, tap;
} Reach;

INLINE void spread_pixel(const Row *row, Int column, int c, int vectors, Reach down, Reach across) {
    const Layer *layer = row->layer;
    const Sizes *sizes = row->sizes;
    const int step = layer->across;
    vec sums[4];
    start_sums(sums, 1, vectors, &row->out, c);
    for (Int i = down.last, u = down.tap; i >= 0 && u < layer->height; i--, u += layer->down)
        for (Int j = across.last, t = across.tap; j >= 0 && t < layer->width; j--, t += step) {
            if (i >= sizes->height || j >= sizes->width) continue;
            const float *x = row->x + i * sizes->x.row + j * sizes->x.column + c;
            const float *w = row->weights + (u * layer->width + t) * layer->filters + c;
            UNROLLED for (int v = 0; v < vectors; v++)
                sums[v] = mul_add(load(x + v * LANES), load(w + v * LANES), sums[v]);
        }
    finish(sums, 1, vectors, &row->out, column, c);
}

LEAF void spread_row(const Row *row) {
    const Layer *layer = row->layer;
    Reach down = {(row->row + layer->top) / layer->down, (row->row + layer->top) % layer->down};
    Reach across = {layer->left / layer->across, layer->left % layer->across};
    for (Int column = 0; column < row->sizes->out_width; column++) {
        int c = 0;
        for (; c + 4 * LANES <= layer->filters; c += 4 * LANES)
            spread_pixel(row, column, c, 4, down, across);
        for (; c < layer->filters; c += LANES) spread_pixel(row, column, c, 1, down, across);
        if (++across.tap == layer->across) across = (Reach){across.last + 1, 0};
    }
}
