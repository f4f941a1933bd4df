/* A row of max pooling of bytes. */

#ifndef ISA
#include "../kernels/max_pool_int8.c"
#else

LEAF void SIMD(max_bytes_row)(const Row *given) {
    const Row row = *given;
    const Strides s = row.sizes->x;
    const int channels = row.layer->filters;
    for (Int column = 0; column < row.sizes->out_width; column++) {
        Cells cells = cells_of(&row, column);
        const uint8_t *x = element(row.x, cells.offset, U8);
        uint8_t *y = element(row.out.y, column * row.out.stride, U8);
        for (int c = 0; c < channels; c += 4 * LANES) {
            ivec best = {0};
            for (Int i = 0; i < cells.rows; i++)
                for (Int j = 0; j < cells.columns; j++)
                    best = max_bytes(best, load_words(x + i * s.row + j * s.column + c));
            if (row.out.writable - c >= 4 * LANES) {
                store_words(y + c, best);
            } else {
                ivec all = best;
                copy_few_bytes(y + c, (const uint8_t *)&all, row.out.writable - c, 4 * LANES);
            }
        }
    }
}

#endif
