/* Adds rows of weights to a row of sums. Several rows at once keep more reads from memory going. */

#ifndef ISA
#include "../kernels/linear.c"
#else

#define add_some_rows SIMD(add_some_rows)
#define add_typed_rows SIMD(add_typed_rows)

/* The sums of bytes are int32, in the place of the floats. */
INLINE void add_some_rows(float *sums, const char *const *rows, const float *gains, int count,
                          int width, Type type) {
    const int parts = type == F32 ? 1 : type == BF16 ? 2 : 4;
    const char *row[8];
    ivec gain[8];
    UNROLLED_FOR (int i = 0; i < count; i++) {
        row[i] = rows[i];
        gain[i] = type == S8 ? (ivec){0} + (int32_t)gains[i] : (ivec)splat(gains[i]);
    }
    for (int word = 0; word < round_up(width, 16 * parts) / parts; word += LANES) {
        float *to = sums + word / 16 * 16 * parts + word % 16;
        if (type == S8 && count == 8 && word % 16 == 0) { /* wider rows do better without */
            UNROLLED_FOR (int i = 0; i < count; i++)
                __builtin_prefetch(rows[8 + i] + 4 * word, 0, 2);
        }
        UNROLLED_FOR (int part = 0; part < parts; part++) {
            ivec sum = load_words(to + 16 * part);
            UNROLLED_FOR (int i = 0; i < count; i++) {
                ivec w = load_words(row[i] + 4 * word);
                if (type == BF16) w = part ? w & ~0xffff : (ivec)((uvec)w << 16);
                if (type == S8)
                    sum += gain[i] * signed_bits(w, 8 * part, 8);
                else
                    sum = (ivec)mul_add((vec)gain[i], (vec)w, (vec)sum);
            }
            store_words(to + 16 * part, sum);
        }
    }
}

INLINE void add_typed_rows(float *sums, const char *const *rows, const float *gains, int count,
                           int width, Type type) {
    int i = 0;
    for (; i + 8 <= count; i += 8) add_some_rows(sums, rows + i, gains + i, 8, width, type);
    for (; i + 2 <= count; i += 2) add_some_rows(sums, rows + i, gains + i, 2, width, type);
    if (i < count) add_some_rows(sums, rows + i, gains + i, 1, width, type);
}

LEAF void
SIMD(add_rows)(float *sums, const char *const *rows, const float *gains, int count, int width,
                   Type type) {
    if (type == F32) add_typed_rows(sums, rows, gains, count, width, F32);
    if (type == BF16) add_typed_rows(sums, rows, gains, count, width, BF16);
    if (type == S8) add_typed_rows(sums, rows, gains, count, width, S8);
}

LEAF void SIMD(store_floats)(const Output *out, const void *sums, int width) {
    for (int f = 0; f < width; f += LANES) {
        vec sum;
        start_sums(&sum, 1, 1, out, f);
        sum += load(element(sums, f, F32));
        finish(&sum, 1, 1, out, 0, f);
    }
}

#endif
