/* A row of a depthwise convolution of bytes, a vector of channels at a time, in the form FORM.

   The bytes of up to four rows are joined into a word, so a dot product takes a column of taps. */

#ifndef ISA
#include "../kernels/depthwise_int8.c"
#else

#define join_rows FORMED(join_rows)
#define convolve_words FORMED(convolve_words)
#define convolve_row FORMED(convolve_row)

/* Writes the words of `count` columns from `left` on, `step` apart, for `rows` rows from `top`. */
INLINE void join_rows(const Row *row, ivec *words, int step, int c, Int top, int rows, Int left,
                      Int count) {
    const Sizes *sizes = row->sizes;
    const uint8_t *zero = row->out.scales->zero + c, *at[4];
    Int strides[4], start = min(max(-left, 0), count);
    Int stop = max(min(sizes->width - left, count), start);
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        Int y = top + i * row->layer->dilation_h;
        int is_inside = i < rows && y >= 0 && y < sizes->height && start < stop;
        at[i] = is_inside
                    ? element(row->x, y * sizes->x.row + (left + start) * sizes->x.column + c, U8)
                    : zero;
        strides[i] = is_inside ? sizes->x.column : 0;
    }
    ivec padding = widen_bytes(zero);
    padding = (ivec)((uvec)padding * 0x01010101u);
    for (Int j = 0; j < start; j++) words[j * step] = padding;
    for (Int j = start; j < stop; j++) {
        uvec word = {0};
        UNROLLED_FOR (int i = 0; i < 4; i++) {
            if (i < rows) word |= (uvec)widen_bytes(at[i]) << 8 * i;
            at[i] += strides[i];
        }
        words[j * step] = (ivec)word;
    }
    for (Int j = stop; j < count; j++) words[j * step] = padding;
}

/* `count` results, whose windows begin `stride` words apart. */
INLINE void convolve_words(const Row *row, const ivec *words, const int32_t *weights, Window w,
                           int count, Int column, int c) {
    ivec sums[DEPTHWISE_PIXELS];
    SIMD(start_integers)(sums, count, 1, &row->out, c);
    for (int j = 0; j < w.columns; j++)
        for (int k = 0; k < w.words; k++) {
            ivec taps = load_words(weights + (j * w.words + k) * LANES);
            UNROLLED_FOR (int m = 0; m < count; m++)
                sums[m] = FORMED(dot)(sums[m], words[(m * w.stride + j * w.dilation) * w.words + k],
                                      taps);
        }
    SIMD(finish_integers)(sums, count, 1, &row->out, column, c);
}

INLINE void convolve_row(const Row *given, Window w, int rows) {
    const Row row = *given;
    const Layer *layer = row.layer;
    const int reach = (w.columns - 1) * w.dilation + 1;
    const Int longest = (DEPTHWISE_WORDS / w.words - reach) / w.stride + 1;
    Int top = row.row * layer->stride_h - layer->pad_top, width = row.sizes->out_width;
    ivec words[DEPTHWISE_WORDS];
    for (Int first = 0; first < width; first += longest)
        for (int c = 0; c < layer->filters; c += LANES) {
            Int count = min(longest, width - first), left = first * w.stride - layer->pad_left,
                i = 0;
            const int32_t *weights = element(row.weights, c * w.columns * w.words, F32);
            for (int k = 0; k < w.words; k++)
                join_rows(&row, words + k, w.words, c, top + 4 * k * layer->dilation_h,
                          rows - 4 * k, left, (count - 1) * w.stride + reach);
            for (; i + DEPTHWISE_PIXELS <= count; i += DEPTHWISE_PIXELS)
                convolve_words(&row, words + i * w.stride * w.words, weights, w, DEPTHWISE_PIXELS,
                               first + i, c);
            for (; i < count; i++)
                convolve_words(&row, words + i * w.stride * w.words, weights, w, 1, first + i, c);
        }
}

LEAF void FORMED(depthwise_row)(const Row *row) {
    if (!FORMED(EXISTS)) return;
    const Layer *layer = row->layer;
    int is_3x3 = layer->kernel_h == 3 && layer->kernel_w == 3 && layer->dilation_w == 1;
    if (is_3x3 && layer->stride_w == 1)
        convolve_row(row, (Window){3, 1, 1, 1}, 3);
    else if (is_3x3 && layer->stride_w == 2)
        convolve_row(row, (Window){3, 1, 2, 1}, 3);
    else
        convolve_row(row, window_of(layer), layer->kernel_h);
}

#endif
