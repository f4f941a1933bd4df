/* A row of a depthwise deconvolution. Each result gathers the few inputs that reach it. */

#ifndef ISA
#include "../kernels/depthwise_deconv.c"
#else

#define gather_pixel SIMD(gather_pixel)

INLINE void gather_pixel(const Row *row, Int column, int c, int vectors, Reach down, Reach across) {
    const Layer *layer = row->layer;
    const Sizes *sizes = row->sizes;
    const int step = layer->stride_w;
    vec sums[4];
    start_sums(sums, 1, vectors, &row->out, c);
    for (Int i = down.last, u = down.tap; i >= 0 && u < layer->kernel_h; i--, u += layer->stride_h)
        for (Int j = across.last, t = across.tap; j >= 0 && t < layer->kernel_w; j--, t += step) {
            if (i >= sizes->height || j >= sizes->width) continue;
            const float *x = (const float *)row->x + i * sizes->x.row + j * sizes->x.column + c;
            const float *w =
                (const float *)row->weights + (u * layer->kernel_w + t) * layer->filters + c;
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                sums[v] = mul_add(load(x + v * LANES), load(w + v * LANES), sums[v]);
        }
    finish(sums, 1, vectors, &row->out, column, c);
}

LEAF void SIMD(depthwise_deconv_row)(const Row *row) {
    const Layer *layer = row->layer;
    Reach down = {(row->row + layer->pad_top) / layer->stride_h,
                  (row->row + layer->pad_top) % layer->stride_h};
    Reach across = {layer->pad_left / layer->stride_w, layer->pad_left % layer->stride_w};
    for (Int column = 0; column < row->sizes->out_width; column++) {
        int c = 0;
        for (; c + 4 * LANES <= layer->filters; c += 4 * LANES)
            gather_pixel(row, column, c, 4, down, across);
        for (; c < layer->filters; c += LANES) gather_pixel(row, column, c, 1, down, across);
        if (++across.tap == layer->stride_w) across = (Reach){across.last + 1, 0};
    }
}

#endif
