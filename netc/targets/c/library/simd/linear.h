/* Adds rows of weights to a row of sums. Several rows at once keep more reads from memory going. */

#ifndef ISA
#include "../kernels/linear.c"
#else

#define add_some_rows SIMD(add_some_rows)

INLINE void add_some_rows(float *sums, const float *const *rows, const float *gains, int count,
                          int width) {
    const float *row[8];
    vec gain[8];
    UNROLLED_FOR (int i = 0; i < count; i++) row[i] = rows[i], gain[i] = splat(gains[i]);
    for (int f = 0; f < width; f += LANES) {
        vec sum = load(sums + f);
        UNROLLED_FOR (int i = 0; i < count; i++) sum = mul_add(gain[i], load(row[i] + f), sum);
        store(sums + f, sum);
    }
}

LEAF void SIMD(add_rows)(float *sums, const float *const *rows, const float *gains, int count,
                   int width) {
    int i = 0;
    for (; i + 8 <= count; i += 8) add_some_rows(sums, rows + i, gains + i, 8, width);
    for (; i + 2 <= count; i += 2) add_some_rows(sums, rows + i, gains + i, 2, width);
    if (i < count) add_some_rows(sums, rows + i, gains + i, 1, width);
}

LEAF void SIMD(store_sums)(const Output *out, const float *sums, int width) {
    for (int f = 0; f < width; f += LANES) {
        vec sum;
        start_sums(&sum, 1, 1, out, f);
        sum += load(sums + f);
        finish(&sum, 1, 1, out, 0, f);
    }
}

#endif
