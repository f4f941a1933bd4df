/* Takes tiles to Winograd's points and back, a vector of channels at a time. */

#ifndef ISA
#include "../kernels/winograd.c"
#else

#define even_sum SIMD(even_sum)
#define add_scaled SIMD(add_scaled)
#define to_points SIMD(to_points)
#define from_points SIMD(from_points)
#define transform_input_tile SIMD(transform_input_tile)
#define transform_input_tiles SIMD(transform_input_tiles)
#define finish_edge SIMD(finish_edge)
#define transform_output_tile SIMD(transform_output_tile)
#define transform_output_tiles SIMD(transform_output_tiles)

/* The sum of d[0], d[2], d[4], ... with the coefficients of the product of x^2 - node^2, taken
   over all pairs but `skipped`. */
INLINE vec even_sum(const vec *d, int points, int skipped) {
    float coefficients[4] = {1, 0, 0, 0};
    int degree = 0;
    UNROLLED_FOR (int pair = 0; pair < pairs(points); pair++) {
        if (pair == skipped) continue;
        float square = node(points, pair) * node(points, pair);
        UNROLLED_FOR (int i = 3; i > 0; i--) coefficients[i] -= square * coefficients[i - 1];
        degree++;
    }
    vec sum = d[2 * degree];
    UNROLLED_FOR (int i = 1; i < 4; i++)
        if (i <= degree) sum = mul_add(splat(coefficients[i]), d[2 * (degree - i)], sum);
    return sum;
}

INLINE vec add_scaled(vec sum, float gain, vec x) {
    return gain == 1 ? sum + x : gain == -1 ? sum - x : mul_add(splat(gain), x, sum);
}

INLINE void to_points(vec *y, const vec *d, int points) {
    y[0] = even_sum(d, points, -1);
    UNROLLED_FOR (int pair = 0; pair < pairs(points); pair++) {
        vec even = even_sum(d + 2, points, pair), odd = even_sum(d + 1, points, pair);
        y[2 * pair + 1] = add_scaled(even, node(points, pair), odd);
        y[2 * pair + 2] = add_scaled(even, -node(points, pair), odd);
    }
    if (has_infinity(points)) y[points - 1] = even_sum(d + 1, points, -1);
}

INLINE void from_points(vec *y, const vec *m, int points, int side) {
    UNROLLED_FOR (int pair = 0; pair < pairs(points); pair++) {
        vec sum = m[2 * pair + 1] + m[2 * pair + 2], difference = m[2 * pair + 1] - m[2 * pair + 2];
        float gain = 1;
        UNROLLED_FOR (int i = 0; i < side; i++) {
            vec term = i % 2 ? difference : sum;
            if (pair > 0)
                y[i] = add_scaled(y[i], gain, term);
            else if (i == 0 || (i == side - 1 && has_infinity(points)))
                y[i] = add_scaled(m[i ? points - 1 : 0], gain, term);
            else
                y[i] = term * gain;
            gain *= node(points, pair);
        }
    }
}

INLINE void transform_input_tile(const Tiles *tiles, float *y, Place at, int points) {
    Strides s = tiles->strides;
    Int top = tiles->top + at.row * tiles->side, left = tiles->left + at.column * tiles->side;
    Int corner = at.image * s.image + top * s.row + left * s.column, step = tiles->point_stride;
    unsigned rows = cells_inside(top, tiles->height), columns = cells_inside(left, tiles->width);
    const unsigned all = (1u << points) - 1;
    const float *x = tiles->x;
    const int is_bf16 = tiles->is_bf16;
    for (int c = 0, end = tiles->channels; c < end; c += LANES) {
        vec halfway[MAX_POINTS][MAX_POINTS], d[MAX_POINTS], e[MAX_POINTS];
        for (int i = 0; i < points; i++) {
            Int start = corner + i * s.row + c;
            unsigned inside = rows >> i & 1 ? columns & all : 0;
            if (inside == all) {
                UNROLLED_FOR (int j = 0; j < points; j++) d[j] = load(x + (start + j * s.column));
            } else {
                UNROLLED_FOR (int j = 0; j < points; j++)
                    d[j] = inside >> j & 1 ? load(x + (start + j * s.column)) : splat(0);
            }
            to_points(e, d, points);
            UNROLLED_FOR (int j = 0; j < points; j++) halfway[j][i] = e[j];
        }
        for (int j = 0; j < points; j++) {
            to_points(e, halfway[j], points);
            float *to = y + j * step;
            if (points == 4 && LANES == 16 && is_bf16) {
                UNROLLED_FOR (int i = 0; i < points; i++)
                    store_bf16(to + i * points * step + c / 2, e[i]);
            } else {
                UNROLLED_FOR (int i = 0; i < points; i++) store(to + i * points * step + c, e[i]);
            }
        }
    }
}

INLINE void transform_input_tiles(const Tiles *tiles, int points) {
    Place at = first_place(tiles);
    for (Int tile = 0; tile < tiles->count; tile++, at = next_place(tiles, at))
        transform_input_tile(tiles, tiles->transformed + tile * tiles->tile_stride, at, points);
}

LEAF void finish_edge(vec *sums, Int count, const Output *out, Int pixel, int filter) {
    for (Int i = 0; i < count; i++) finish(sums + i, 1, 1, out, pixel + i, filter);
}

/* `rows` by `columns` pixels of the tile lie inside the image. */
INLINE void transform_output_tile(const Tiles *tiles, const float *x, int points, int side,
                                  Int pixel, Int rows, Int columns) {
    Int step = tiles->point_stride;
    for (int c = 0; c < tiles->channels; c += LANES) {
        vec halfway[MAX_POINTS][MAX_POINTS], m[MAX_POINTS], y[MAX_POINTS], bias;
        for (int j = 0; j < points; j++) {
            UNROLLED_FOR (int i = 0; i < points; i++) m[i] = load(x + (i * points + j) * step + c);
            from_points(y, m, points, side);
            UNROLLED_FOR (int i = 0; i < side; i++) halfway[i][j] = y[i];
        }
        start_sums(&bias, 1, 1, &tiles->out, c);
        for (Int i = 0; i < rows; i++) {
            from_points(y, halfway[i], points, side);
            UNROLLED_FOR (int j = 0; j < side; j++) y[j] += bias;
            if (columns >= side) {
                finish(y, side, 1, &tiles->out, pixel + i * tiles->width, c);
            } else {
                vec edge[MAX_POINTS];
                UNROLLED_FOR (int j = 0; j < side; j++) edge[j] = y[j];
                finish_edge(edge, columns, &tiles->out, pixel + i * tiles->width, c);
            }
        }
    }
}

INLINE void transform_output_tiles(const Tiles *tiles, int points, int side) {
    Place at = first_place(tiles);
    for (Int tile = 0; tile < tiles->count; tile++, at = next_place(tiles, at)) {
        Int row = at.row * side, column = at.column * side;
        Int pixel = (at.image * tiles->height + row) * tiles->width + column;
        transform_output_tile(tiles, tiles->transformed + tile * tiles->tile_stride, points, side,
                              pixel, min(tiles->height - row, side), tiles->width - column);
    }
}

#define INPUT_TRANSFORM(points)                                    \
    LEAF void SIMD(transform_input_##points)(const Tiles *tiles) { \
        transform_input_tiles(tiles, points);                      \
    }
#define OUTPUT_TRANSFORM(points, side)                                       \
    LEAF void SIMD(transform_output_##points##_##side)(const Tiles *tiles) { \
        transform_output_tiles(tiles, points, side);                         \
    }
EACH_POINTS(INPUT_TRANSFORM)
EACH_TILE(OUTPUT_TRANSFORM)

#endif
