/* A row of a pooling layer. */

#ifndef ISA
#include "../kernels/pool.c"
#else

#define pool_window SIMD(pool_window)
#define pool_row SIMD(pool_row)
#define pairwise_sum SIMD(pairwise_sum)
#define average_image SIMD(average_image)

/* `count` vectors of channels over `rows` by `columns` pixels from `x` on. */
INLINE void pool_window(float *y, int writable, const float *x, Strides s, Int rows, Int columns,
                        int count, int is_max, float gain) {
    vec results[4];
    UNROLLED_FOR (int v = 0; v < count; v++) results[v] = splat(is_max ? -FLT_MAX : 0);
    for (Int i = 0; i < rows; i++)
        for (Int j = 0; j < columns; j++)
            UNROLLED_FOR (int v = 0; v < count; v++) {
                vec cell = load(x + i * s.row + j * s.column + v * LANES);
                results[v] = is_max ? vec_max(cell, results[v]) : results[v] + cell;
            }
    UNROLLED_FOR (int v = 0; v < count; v++) {
        vec result = is_max ? results[v] : results[v] * gain;
        if (count > 1)
            store(y + v * LANES, result);
        else
            store_some(y, result, writable);
    }
}

INLINE void pool_row(const Row *row, int is_max) {
    Strides s = row->sizes->x;
    int channels = row->layer->filters, writable = row->out.writable;
    for (Int column = 0; column < row->sizes->out_width; column++) {
        Cells cells = cells_of(row, column);
        Int rows = cells.rows, columns = cells.columns;
        const float *x = element(row->x, cells.offset, F32);
        float *y = element(row->out.y, column * row->out.stride, F32);
        float gain = is_max ? 1 : 1.0f / cells.count;
        int c = 0;
        for (; c + 4 * LANES <= channels; c += 4 * LANES)
            pool_window(y + c, 0, x + c, s, rows, columns, 4, is_max, gain);
        for (; c < channels; c += LANES)
            pool_window(y + c, writable - c, x + c, s, rows, columns, 1, is_max, gain);
    }
}

/* Of `count` vectors, a power of two. If they are all equal, it is exact. */
LEAF vec pairwise_sum(const float *x, Int stride, Int count) {
    if (count == 1) return load(x);
    if (count != 16) {
        Int half = count / 2;
        return pairwise_sum(x, stride, half) + pairwise_sum(x + half * stride, stride, half);
    }
    vec sums[4];
    UNROLLED_FOR (int i = 0; i < 4; i++, x += 4 * stride)
        sums[i] = (load(x) + load(x + stride)) + (load(x + 2 * stride) + load(x + 3 * stride));
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* The mean of an image, given as one row. One float's sum would drift, so doubles add up runs. */
INLINE void average_image(const Row *row) {
    Int pixels = row->sizes->width, stride = row->sizes->x.column;
    assert(row->sizes->height == 1);
    for (int first = 0, end = row->layer->filters; first < end; first += 4 * LANES) {
        int width = (int)min(end - first, 4 * LANES);
        float parts[4 * LANES] = {0};
        double sums[4 * LANES] = {0};
        for (Int pixel = 0, run = 128; pixel < pixels; pixel += run) {
            while (run > pixels - pixel) run /= 2;
            const float *x = element(row->x, pixel * stride + first, F32);
            for (int c = 0; c < width; c += LANES)
                store(parts + c, pairwise_sum(x + c, stride, run));
            for (int c = 0; c < 4 * LANES; c++) sums[c] += parts[c];
        }
        for (int c = 0; c < 4 * LANES; c++) parts[c] = (float)(sums[c] * (1.0 / pixels));
        float *y = element(row->out.y, first, F32);
        for (int c = 0; c < width; c += LANES)
            store_some(y + c, load(parts + c), row->out.writable - first - c);
    }
}

LEAF void SIMD(max_row)(const Row *row) { pool_row(row, 1); }

LEAF void SIMD(average_row)(const Row *row) {
    if (row->layer->kernel_h)
        pool_row(row, 0);
    else
        average_image(row);
}

#endif
