/* A row of a depthwise convolution of bytes, a vector of channels at a time, in the form FORM.

   The bytes of up to four rows are joined into a word, so a dot product takes a column of taps. */

#ifndef ISA
#include "../kernels/depthwise_int8.c"
#else

#define join_rows FORMED(join_rows)
#define add_column FORMED(add_column)
#define convolve_words FORMED(convolve_words)
#define convolve_row FORMED(convolve_row)

/* Writes the word of each column of a strip, `step` apart, for the channels from `c` on. */
INLINE void join_rows(ivec *words, int step, const ByteStrip *strip, int rows, int c) {
    const uint8_t *at[4];
    UNROLLED_FOR (int i = 0; i < 4; i++) at[i] = strip->at[i] + c;
    uvec padding = (uvec)widen_bytes(strip->zero + c) * 0x01010101u;
    for (Int j = 0; j < strip->start; j++) words[j * step] = (ivec)padding;
    for (Int j = strip->start; j < strip->stop; j++) {
        uvec word = {0};
        UNROLLED_FOR (int i = 0; i < 4; i++) {
            if (i < rows) word |= (uvec)widen_bytes(at[i]) << 8 * i;
            at[i] += strip->step[i];
        }
        words[j * step] = (ivec)word;
    }
    for (Int j = strip->stop; j < strip->count; j++) words[j * step] = (ivec)padding;
}

INLINE void add_column(ivec *sums, int count, const ivec *words, int step, ivec taps) {
    UNROLLED_FOR (int m = 0; m < count; m++) sums[m] = FORMED(dot)(sums[m], words[m * step], taps);
}

/* Computes `count` neighbouring results. */
INLINE void convolve_words(const Output *out, const ivec *words, const ivec *weights, ByteWindow w,
                           int count, Int column, int c) {
    ivec sums[DEPTHWISE_PIXELS];
    SIMD(start_integers)(sums, count, 1, out, c);
    if (w.is_3x3) {
        UNROLLED_FOR (int j = 0; j < 3; j++)
            add_column(sums, count, words + j, w.stride, weights[j]);
    } else {
        for (int j = 0; j < w.columns; j++)
            for (int k = 0; k < w.words; k++)
                add_column(sums, count, words + j * w.dilation * w.words + k, w.stride * w.words,
                           *weights++);
        UNROLLED_FOR (int m = 0; m < count; m++) IN_REGISTER(sums[m]);
    }
    SIMD(finish_integers)(sums, count, 1, out, column, c);
}

INLINE void convolve_row(const Row *row, ByteWindow w) {
    const int channels = row->layer->filters, rows = w.is_3x3 ? 3 : row->layer->kernel_h;
    const int reach = (w.columns - 1) * w.dilation + 1, step = w.stride * w.words;
    const Int longest = (DEPTHWISE_WORDS / w.words - reach) / w.stride + 1;
    ivec words[DEPTHWISE_WORDS];
    for (Int first = 0, count; first < row->sizes->out_width; first += count) {
        count = min(longest, row->sizes->out_width - first);
        const Int columns = (count - 1) * w.stride + reach;
        const ByteStrip top = strip_of(row, 0, first, columns);
        const ivec *weights = row->weights;
        for (int c = 0; c < channels; c += LANES, weights += w.columns * w.words) {
            join_rows(words, w.words, &top, rows, c);
            for (int k = 1; k < w.words; k++) {
                ByteStrip lower = strip_of(row, 4 * k, first, columns);
                join_rows(words + k, w.words, &lower, rows - 4 * k, c);
            }
            /* The last results step back over some that are done. */
            for (Int i = 0; count >= DEPTHWISE_PIXELS && i < count; i += DEPTHWISE_PIXELS) {
                Int at = min(i, count - DEPTHWISE_PIXELS);
                convolve_words(&row->out, words + at * step, weights, w, DEPTHWISE_PIXELS,
                               first + at, c);
            }
            for (Int i = 0; count < DEPTHWISE_PIXELS && i < count; i++)
                convolve_words(&row->out, words + i * step, weights, w, 1, first + i, c);
        }
    }
}

LEAF void FORMED(depthwise_row)(const Row *row) {
    if (!FORMED(EXISTS)) return;
    ByteWindow w = window_of(row->layer);
    if (w.is_3x3 && w.stride == 1)
        convolve_row(row, (ByteWindow){3, 1, 1, 1, 1});
    else if (w.is_3x3)
        convolve_row(row, (ByteWindow){3, 1, 2, 1, 1});
    else
        convolve_row(row, (ByteWindow){w.columns, w.words, w.stride, w.dilation, 0});
}

#endif
