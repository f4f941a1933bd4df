/* Takes tiles of bytes to Winograd's points as 16-bit integers, and their 32-bit products back.

   The arithmetic is unsigned, since it has to wrap around. */

#ifndef ISA
#include "../kernels/winograd_int8.c"
#else

#define bytes_to_points SIMD(bytes_to_points)
#define words_from_points SIMD(words_from_points)

typedef ivec SIMD(Sum_words);

INLINE ivec SIMD(broadcast_words)(const void *x) { return SIMD(broadcast_integers)(x); }

INLINE void SIMD(start_words)(ivec *sums, int rows, int vectors, const Output *out, int filter) {
    (void)out, (void)filter;
    EACH_SUM (i) sums[i] = (ivec){0};
}

INLINE void SIMD(finish_words)(ivec *sums, int rows, int vectors, const Output *out, Int pixel,
                         int filter) {
    Int stride = out->stride;
    int32_t *y = element(out->y, pixel * stride + filter, F32);
    EACH_SUM (i) store_words(y + i / vectors * stride + COLUMN, sums[i]);
}

INLINE void bytes_to_points(hvec *y, const hvec *d) {
    hvec even = d[4] - 4 * d[2], odd = d[3] - 4 * d[1], outer = d[4] - d[2], inner = d[3] - d[1];
    y[0] = outer + 4 * (d[0] - d[2]);
    y[1] = even + odd;
    y[2] = even - odd;
    y[3] = outer + 2 * inner;
    y[4] = outer - 2 * inner;
    y[5] = d[5] - d[3] - 4 * inner;
}

INLINE void words_from_points(uvec *y, const uvec *m) {
    uvec near_sum = m[1] + m[2], near_difference = m[1] - m[2];
    uvec far_sum = m[3] + m[4], far_difference = m[3] - m[4];
    y[0] = m[0] + near_sum + far_sum;
    y[1] = near_difference + 2 * far_difference;
    y[2] = near_sum + 4 * far_sum;
    y[3] = near_difference + 8 * far_difference + 4 * m[5];
}

LEAF void SIMD(transform_bytes)(const Tiles *given) {
    const Tiles t = *given;
    const Strides s = t.strides;
    const uint8_t *x = t.x;
    Place at = first_place(given);
    for (Int tile = 0; tile < t.count; tile++, at = next_place(&t, at)) {
        Int top = t.top + at.row * 4, left = t.left + at.column * 4;
        Int corner = at.image * s.image + top * s.row + left * s.column;
        unsigned rows = cells_inside(top, t.height), columns = cells_inside(left, t.width) & 63;
        for (int c = 0; c < t.channels; c += 2 * LANES) {
            hvec zero = widen_pairs(t.zero + c), halfway[6][6], d[6], e[6];
            for (int i = 0; i < 6; i++) {
                Int start = corner + i * s.row + c;
                unsigned inside = rows >> i & 1 ? columns : 0;
                if (inside == 63) {
                    UNROLLED_FOR (int j = 0; j < 6; j++)
                        d[j] = widen_pairs(x + (start + j * s.column)) - zero;
                } else {
                    UNROLLED_FOR (int j = 0; j < 6; j++)
                        d[j] = inside >> j & 1 ? widen_pairs(x + (start + j * s.column)) - zero
                                               : (hvec){0};
                }
                bytes_to_points(e, d);
                UNROLLED_FOR (int j = 0; j < 6; j++) halfway[j][i] = e[j];
            }
            float *y = t.transformed + tile * t.tile_stride + c / 2;
            for (int j = 0; j < 6; j++) {
                bytes_to_points(e, halfway[j]);
                UNROLLED_FOR (int i = 0; i < 6; i++)
                    store_words(y + (i * 6 + j) * t.point_stride, (ivec)e[i]);
            }
        }
    }
}

LEAF void SIMD(transform_words)(const Tiles *given) {
    const uint32_t ninth = 0x38e38e39; /* 9 times this is 1, in 32 bits */
    const Tiles t = *given;
    Place at = first_place(given);
    for (Int tile = 0; tile < t.count; tile++, at = next_place(&t, at)) {
        Int row = at.row * 4, column = at.column * 4;
        Int pixel = (at.image * t.height + row) * t.width + column;
        int rows = (int)min(t.height - row, 4), columns = (int)min(t.width - column, 4);
        for (int c = 0; c < t.channels; c += LANES) {
            const float *x = t.transformed + tile * t.tile_stride + c;
            uvec halfway[4][6], m[6], y[4];
            for (int j = 0; j < 6; j++) {
                UNROLLED_FOR (int i = 0; i < 6; i++)
                    m[i] = (uvec)load_words(x + (i * 6 + j) * t.point_stride);
                words_from_points(y, m);
                UNROLLED_FOR (int i = 0; i < 4; i++) halfway[i][j] = y[i];
            }
            for (int i = 0; i < rows; i++) {
                ivec sums[4];
                words_from_points(y, halfway[i]);
                UNROLLED_FOR (int j = 0; j < 4; j++) sums[j] = (ivec)(y[j] * ninth) >> 6;
                if (columns == 4) {
                    SIMD(finish_integers)(sums, 4, 1, &given->out, pixel + i * t.width, c);
                } else {
                    ivec edge[4] = {sums[0], sums[1], sums[2], sums[3]};
                    finish_any(edge, columns, 1, &given->out, pixel + i * t.width, c);
                }
            }
        }
    }
}

#endif
