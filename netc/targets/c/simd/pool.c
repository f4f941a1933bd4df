/* A row of a pooling layer. A window of size 0 stands for the whole image. */

/* `count` vectors of channels over `rows` by `columns` pixels from `x` on. */
INLINE void pool_window(float *y, int room, const float *x, Strides s, Int rows, Int columns,
                        int count, int is_max, float gain) {
    vec results[4];
    UNROLLED for (int v = 0; v < count; v++) results[v] = splat(is_max ? -FLT_MAX : 0);
    for (Int i = 0; i < rows; i++)
        for (Int j = 0; j < columns; j++)
            UNROLLED for (int v = 0; v < count; v++) {
                vec cell = load(x + i * s.row + j * s.column + v * LANES);
                results[v] = is_max ? larger(cell, results[v]) : results[v] + cell;
            }
    UNROLLED for (int v = 0; v < count; v++) {
        vec result = is_max ? results[v] : results[v] * gain;
        if (count > 1)
            store(y + v * LANES, result);
        else
            store_some(y, result, room);
    }
}

INLINE void pool_row(const Row *row, int is_max) {
    const Layer *layer = row->layer;
    const Sizes *sizes = row->sizes;
    Strides s = sizes->x;
    int channels = layer->filters, room = row->out.room;
    Int height = layer->height ? layer->height : sizes->height;
    Int width = layer->width ? layer->width : sizes->width;
    Int top = row->row * layer->down - layer->top;
    Int rows = most(least(top + height, sizes->height) - most(top, 0), 0);
    for (Int column = 0; column < sizes->out_width; column++) {
        Int left = column * layer->across - layer->left;
        Int columns = most(least(left + width, sizes->width) - most(left, 0), 0);
        Int cells = rows * columns;
        const float *x = cells ? row->x + most(top, 0) * s.row + most(left, 0) * s.column : row->x;
        if (layer->counts_pads) /* the padding, but not what hangs over its end */
            cells = least(height, sizes->height + layer->bottom - top) *
                    least(width, sizes->width + layer->right - left);
        float *y = row->out.y + column * row->out.stride, gain = is_max ? 1 : 1.0f / cells;
        int c = 0;
        for (; c + 4 * LANES <= channels; c += 4 * LANES)
            pool_window(y + c, 0, x + c, s, rows, columns, 4, is_max, gain);
        for (; c < channels; c += LANES)
            pool_window(y + c, room - c, x + c, s, rows, columns, 1, is_max, gain);
    }
}
