/* A row of a depthwise deconvolution. Each result gathers the few inputs that reach it. */

LEAF void spread_row(const Row *row) {
    const Layer *layer = row->layer;
    const Sizes *sizes = row->sizes;
    Int down = row->row + layer->top, last_row = least(down / layer->down, sizes->height - 1);
    Int first_row = ceil_div(most(down - layer->height + 1, 0), layer->down);
    for (Int column = 0; column < sizes->out_width; column++) {
        Int across = column + layer->left, last = least(across / layer->across, sizes->width - 1);
        Int first = ceil_div(most(across - layer->width + 1, 0), layer->across);
        for (int c = 0; c < layer->filters; c += LANES) {
            vec sum;
            start_sums(&sum, 1, 1, &row->out, c);
            for (Int i = first_row; i <= last_row; i++)
                for (Int j = first; j <= last; j++) {
                    Int tap = (down - i * layer->down) * layer->width + across - j * layer->across;
                    vec x = load(row->x + i * sizes->x.row + j * sizes->x.column + c);
                    sum = mul_add(x, load(row->weights + tap * layer->filters + c), sum);
                }
            finish(&sum, 1, 1, &row->out, column, c);
        }
    }
}
