/* A row of a depthwise convolution, a vector of channels at a time. */

/* Three rows of the input. One that lies in the padding stays on a vector of zeros. */
typedef struct {
    const float *at[3];
    Int step[3];
} Strip;

/* Takes the next column, and adds it to each of `count` sums with the taps of `columns`. */
INLINE void feed(Strip *strip, const vec *w, vec *sums, const int *columns, int count) {
    UNROLLED for (int i = 0; i < 3; i++) {
        vec x = load(strip->at[i]);
        if (count > 1) IN_REGISTER(x);
        strip->at[i] += strip->step[i];
        UNROLLED for (int s = 0; s < count; s++)
            sums[s] = mul_add(x, w[3 * i + columns[s]], sums[s]);
    }
}

/* A 3x3 window padded by at most 1. Each column is loaded once, for all of its windows. */
INLINE void slide(const Row *row, Strip strip, int c, int stride, Activation activation) {
    const Output *out = &row->out;
    int left = row->layer->left, room = out->room - c;
    vec w[9], bias;
    UNROLLED for (int i = 0; i < 9; i++) w[i] = load(row->weights + i * row->layer->filters + c);
    start_sums(&bias, 1, 1, out, c);
    vec first = activation == SLOPE ? load(out->slope + c) : splat(out->low);
    vec second = splat(out->high);
    float *y = out->y + c;
    Int y_stride = out->stride, whole = (row->sizes->width + left - 3 + stride) / stride;
    /* It strides through the rows, so each vector of channels asks for its share of the next. */
    const int pace = stride * stride * LANES * sizeof(float);
    Int next = (row->row * row->layer->down - row->layer->top + 3) * row->sizes->x.row;
    uintptr_t ahead = (uintptr_t)row->x + next * sizeof(float) + c / LANES * whole * pace;
    vec sums[3] = {bias, bias, bias};
    if (!left) feed(&strip, w, sums, (int[]){0}, 1);
    if (stride == 1) feed(&strip, w, sums, (int[]){1, 0}, 2);
    for (Int i = 0; i < whole; i++, y += y_stride) {
        UNROLLED for (int b = 0; b < pace; b += CACHE_LINE)
            __builtin_prefetch((const void *)(ahead + i * pace + b), 0, 2);
        if (stride == 1) {
            feed(&strip, w, sums, (int[]){2, 1, 0}, 3);
        } else {
            feed(&strip, w, sums, (int[]){1}, 1);
            feed(&strip, w, sums, (int[]){2, 0}, 2);
        }
        store_some(y, activate(sums[0], activation, first, second), room);
        sums[0] = sums[1], sums[1] = sums[2], sums[2] = bias;
    }
    if (whole < row->sizes->out_width) {
        if (stride == 2) feed(&strip, w, sums, (int[]){1}, 1);
        store_some(y, activate(sums[0], activation, first, second), room);
    }
}

INLINE void slide_row(const Row *row, int stride, Activation activation) {
    static const float zeros[LANES];
    const Sizes *sizes = row->sizes;
    Int top = row->row * row->layer->down - row->layer->top;
    for (int c = 0; c < row->layer->filters; c += LANES) {
        Strip strip;
        UNROLLED for (int i = 0; i < 3; i++) {
            int is_inside = top + i >= 0 && top + i < sizes->height;
            strip.at[i] = is_inside ? row->x + (top + i) * sizes->x.row + c : zeros;
            strip.step[i] = is_inside ? sizes->x.column : 0;
        }
        slide(row, strip, c, stride, activation);
    }
}

INLINE void slide_activated(const Row *row, int stride) {
    switch (row->out.activation) {
    case LINEAR: slide_row(row, stride, LINEAR); break;
    case RELU: slide_row(row, stride, RELU); break;
    case CLIP: slide_row(row, stride, CLIP); break;
    case SLOPE: slide_row(row, stride, SLOPE); break;
    }
}

/* Any window, for `count` neighbours that all have the taps from `first` to `end` inside. */
INLINE void convolve_pixels(const Row *row, Int column, int count, int first, int end) {
    const Layer *layer = row->layer;
    Strides s = row->sizes->x;
    Int top = row->row * layer->down - layer->top, left = column * layer->across - layer->left;
    int high, low = taps_inside(top, row->sizes->height, layer->height, layer->gap_down, &high);
    Int step = layer->across * s.column;
    for (int c = 0; c < layer->filters; c += LANES) {
        vec sums[6];
        start_sums(sums, count, 1, &row->out, c);
        for (int i = high; i < low; i++)
            for (int j = first; j < end; j++) {
                const float *x = row->x + (top + i * layer->gap_down) * s.row +
                                 (left + j * layer->gap_across) * s.column + c;
                vec w = load(row->weights + (Int)(i * layer->width + j) * layer->filters + c);
                UNROLLED for (int m = 0; m < count; m++)
                    sums[m] = mul_add(load(x + m * step), w, sums[m]);
            }
        finish(sums, count, 1, &row->out, column, c);
    }
}

LEAF void depthwise_row(const Row *row) {
    const Layer *layer = row->layer;
    if (layer->tile && layer->across == 1) {
        slide_activated(row, 1);
    } else if (layer->tile) {
        slide_activated(row, 2);
    } else {
        Int width = row->sizes->width;
        Int reach = (layer->width - 1) * layer->gap_across + 5 * layer->across;
        for (Int column = 0; column < row->sizes->out_width;) {
            Int left = column * layer->across - layer->left;
            int first, end = taps_inside(left, width, layer->width, layer->gap_across, &first);
            if (left >= 0 && left + reach < width) {
                convolve_pixels(row, column, 6, first, end);
                column += 6;
            } else {
                convolve_pixels(row, column++, 1, first, end);
            }
        }
    }
}
