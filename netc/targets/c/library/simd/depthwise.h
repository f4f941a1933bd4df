/* A row of a depthwise convolution, a vector of channels at a time. */

#ifndef ISA
#include "../kernels/depthwise.c"
#else

#define feed SIMD(feed)
#define store_slid SIMD(store_slid)
#define slide SIMD(slide)
#define slide_rows SIMD(slide_rows)
#define slide_activated SIMD(slide_activated)
#define convolve_pixels SIMD(convolve_pixels)
#define convolve_row SIMD(convolve_row)

/* Takes the next column, and adds it to each of `count` sums with the taps of `columns`. */
INLINE void feed(Strip *strip, const vec *w, vec *sums, const int *columns, int count) {
    UNROLLED_FOR (int i = 0; i < 3; i++) {
        vec x = load(strip->at[i]);
        if (count > 1) IN_REGISTER(x);
        strip->at[i] += strip->step[i];
        UNROLLED_FOR (int s = 0; s < count; s++)
            sums[s] = mul_add(x, w[3 * i + columns[s]], sums[s]);
    }
}

INLINE void store_slid(void *y, vec x, int writable, int is_bf16) {
    if (LANES == 16 && is_bf16)
        store_bf16(y, x);
    else
        store_some(y, x, writable);
}

/* A 3x3 window padded by at most 1. Each column is loaded once, for all of its windows. */
INLINE void slide(const Row *row, Strip strip, const vec *w, char *y, int c, int stride,
                  Activation activation) {
    const Output *out = &row->out;
    int left = row->layer->pad_left, writable = out->writable - c, is_bf16 = out->is_bf16;
    vec bias;
    start_sums(&bias, 1, 1, out, c);
    vec first = activation == SLOPE ? load(out->slope + c) : splat(out->low);
    vec second = splat(out->high);
    Int y_stride = out->stride * size_of(is_bf16 ? BF16 : F32);
    Int whole = (row->sizes->width + left - 3 + stride) / stride;
    vec sums[3] = {bias, bias, bias};
    if (!left) feed(&strip, w, sums, (int[]){0}, 1);
    if (stride == 1) feed(&strip, w, sums, (int[]){1, 0}, 2);
    for (Int i = 0; i < whole; i++, y += y_stride) {
        if (stride == 1) {
            feed(&strip, w, sums, (int[]){2, 1, 0}, 3);
        } else {
            feed(&strip, w, sums, (int[]){1}, 1);
            feed(&strip, w, sums, (int[]){2, 0}, 2);
        }
        store_slid(y, activate(sums[0], activation, first, second), writable, is_bf16);
        sums[0] = sums[1], sums[1] = sums[2], sums[2] = bias;
    }
    if (whole < row->sizes->out_width) {
        if (stride == 2) feed(&strip, w, sums, (int[]){1}, 1);
        store_slid(y, activate(sums[0], activation, first, second), writable, is_bf16);
    }
}

/* A vector of channels goes down all the rows, whose inputs then stay in the nearest cache. */
INLINE void slide_rows(const Row *row, int stride, Activation activation) {
    static const float zeros[LANES];
    const Layer *layer = row->layer;
    const Sizes *sizes = row->sizes;
    const float *x = row->x;
    Int first = row->row * layer->stride_h - layer->pad_top;
    for (int c = 0; c < layer->filters; c += LANES) {
        vec w[9];
        UNROLLED_FOR (int i = 0; i < 9; i++)
            w[i] = load((const float *)row->weights + i * layer->filters + c);
        for (Int r = 0, top = first; r < row->count; r++, top += layer->stride_h) {
            Strip strip;
            UNROLLED_FOR (int i = 0; i < 3; i++) {
                int is_inside = top + i >= 0 && top + i < sizes->height;
                strip.at[i] = is_inside ? x + (top + i) * sizes->x.row + c : zeros;
                strip.step[i] = is_inside ? sizes->x.column : 0;
            }
            Int at = r * sizes->out_width * row->out.stride + c;
            char *y = element(row->out.y, at, row->out.is_bf16 ? BF16 : F32);
            slide(row, strip, w, y, c, stride, activation);
        }
    }
}

INLINE void slide_activated(const Row *row, int stride) {
    switch (row->out.activation) {
    case LINEAR: slide_rows(row, stride, LINEAR); break;
    case RELU: slide_rows(row, stride, RELU); break;
    case CLIP: slide_rows(row, stride, CLIP); break;
    case SLOPE: slide_rows(row, stride, SLOPE); break;
    }
}

/* Any window, for `count` neighbours that all have the taps from `first` to `end` inside. */
INLINE void convolve_pixels(const Row *row, Int column, int count, int first, int end) {
    const Layer *layer = row->layer;
    Strides s = row->sizes->x;
    Int top = row->row * layer->stride_h - layer->pad_top,
        left = column * layer->stride_w - layer->pad_left;
    int high, low = taps_inside(top, row->sizes->height, layer->kernel_h, layer->dilation_h, &high);
    Int step = layer->stride_w * s.column;
    for (int c = 0; c < layer->filters; c += LANES) {
        vec sums[6];
        start_sums(sums, count, 1, &row->out, c);
        for (int i = high; i < low; i++)
            for (int j = first; j < end; j++) {
                const float *x = (const float *)row->x + (top + i * layer->dilation_h) * s.row +
                                 (left + j * layer->dilation_w) * s.column + c;
                vec w = load((const float *)row->weights +
                             (Int)(i * layer->kernel_w + j) * layer->filters + c);
                UNROLLED_FOR (int m = 0; m < count; m++)
                    sums[m] = mul_add(load(x + m * step), w, sums[m]);
            }
        finish(sums, count, 1, &row->out, column, c);
    }
}

INLINE void convolve_row(const Row *row) {
    const Layer *layer = row->layer;
    Int width = row->sizes->width;
    Int reach = (layer->kernel_w - 1) * layer->dilation_w + 5 * layer->stride_w;
    for (Int column = 0; column < row->sizes->out_width;) {
        Int left = column * layer->stride_w - layer->pad_left;
        int first, end = taps_inside(left, width, layer->kernel_w, layer->dilation_w, &first);
        if (left >= 0 && left + reach < width) {
            convolve_pixels(row, column, 6, first, end);
            column += 6;
        } else {
            convolve_pixels(row, column++, 1, first, end);
        }
    }
}

LEAF void SIMD(depthwise_row)(const Row *row) {
    const Layer *layer = row->layer;
    if (slides(layer) && layer->stride_w == 1) {
        slide_activated(row, 1);
    } else if (slides(layer)) {
        slide_activated(row, 2);
    } else {
        Row one = *row;
        for (; one.row < row->row + row->count; one.row++) {
            convolve_row(&one);
            one.out.y = element(one.out.y, row->sizes->out_width * one.out.stride, F32);
        }
    }
}

#endif
