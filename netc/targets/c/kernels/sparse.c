/* Convolution that skips the zeros which a ReLU leaves, about half of its input.

   A band's pixels are turned into lists of their nonzero channels, a slice of the channels at a
   time. One pixel then meets a wide panel of filters, whose slice of weights stays in the
   first-level cache. Where loads are too narrow to feed that, the direct kernel runs instead. */

enum { SPARSE_VECTORS = 8, SLICE_BYTES = 24 << 10 };

typedef struct Lists {
    const float *x;
    Strides strides;
    Int images, height, width, rows; /* `rows` of the `height` are read */
    int channels, slice;
    /* The list of slice s and pixel i runs from starts[s * pixels + i] to the next start. */
    float *values;
    uint8_t *positions;
    uint32_t *starts;
    const uint64_t *set_bits; /* for each byte, the positions of its ones, as bytes */
} Lists;

typedef struct SparseProduct {
    const Lists *lists;
    const Int *rows, *taps; /* in pixels */
    Int count;
    int tap_count, filter, vectors;
    const float *weights;
    float *sums; /* of each pixel, between one slice and the next */
    Output out;
} SparseProduct;

/* Half a panel has too few sums to keep two multipliers busy. */
static int makes_lists(const State *state) {
    int half = SPARSE_VECTORS / 2 * state->isa->lanes;
    return state->isa->list_nonzeros && state->layer->filters > half;
}

static int slice_of(const State *state) {
    int row = SPARSE_VECTORS * state->isa->lanes * sizeof(float);
    int channels = state->layer->channels, longest = SLICE_BYTES / row;
    return (int)round_up(ceil_div(channels, ceil_div(channels, longest)), 8);
}

/* A panel is whole, or half as wide. */
static int sparse_width(const State *state, int filter) {
    int whole = SPARSE_VECTORS * state->isa->lanes;
    return state->layer->filters - filter > whole / 2 ? whole : whole / 2;
}

static int pack_sparse(State *state, const float *matrix) {
    const Layer *layer = state->layer;
    if (!makes_lists(state)) return pack_direct(state, matrix);
    Int depth = depth_of(layer);
    TRY(reserve_floats(&state->weights,
                       depth * round_up(layer->filters, SPARSE_VECTORS / 2 * state->isa->lanes)));
    float *to = state->weights.data;
    for (int filter = 0, width; filter < layer->filters; filter += width) {
        width = sparse_width(state, filter);
        to = pack_panel(to, matrix + filter, layer->filters, depth, width, layer->filters - filter);
    }
    return OK;
}

/* Cuts the scratch into its parts, and gives its length in floats. */
static Int lay_out_lists(const State *state, Int offsets[4]) {
    const Bands *bands = &state->bands;
    Int pixels = bands->images * bands->height * bands->width, channels = state->layer->channels;
    offsets[0] = bands->staged;
    offsets[1] = offsets[0] + round_up(pixels * channels + 16, 16);
    offsets[2] = offsets[1] + round_up(pixels * channels / 4 + 16, 16);
    offsets[3] = offsets[2] + round_up(pixels * ceil_div(channels, slice_of(state)) + 1, 16);
    return offsets[3] + bands->images * bands->rows * state->sizes.out_width * SPARSE_VECTORS *
                            state->isa->lanes;
}

/* The tables have `set_bits`, the taps and the windows. */
static int plan_sparse(State *state, int threads) {
    const Layer *layer = state->layer;
    const Bands *bands = &state->bands;
    if (!makes_lists(state)) return plan_direct(state, threads);
    Int out_width = state->sizes.out_width, offsets[4];
    plan_bands(state, state->sizes.out_height, out_width, 1, 1, threads);
    state->scratch = lay_out_lists(state, offsets);
    if (state->scratch > INT32_MAX) return NO_MEMORY;
    Int entries = layer->height * layer->width + bands->images * bands->rows * out_width;
    TRY(reserve(&state->tables, 256 * sizeof(uint64_t) + entries * sizeof(Int)));
    uint64_t *set_bits = state->tables.data;
    set_bits[0] = 0;
    for (unsigned byte = 1; byte < 256; byte++)
        set_bits[byte] = set_bits[byte & (byte - 1)] << 8 | (uint64_t)__builtin_ctz(byte);
    Strides taps = {0, 0, bands->width * layer->gap_down, layer->gap_across};
    Int *windows = list_windows((Int *)(set_bits + 256), 1, layer->height, layer->width, taps);
    Strides steps = {bands->height * bands->width, 0, bands->width * layer->down, layer->across};
    list_windows(windows, bands->images, bands->rows, out_width, steps);
    return OK;
}

static void run_sparse(const Work *work, Int task, float *scratch) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    const Bands *bands = &state->bands;
    if (!makes_lists(state)) {
        run_direct(work, task, scratch);
        return;
    }
    Band band = band_of(state, task, state->sizes.out_height, state->sizes.out_width);
    Int offsets[4];
    lay_out_lists(state, offsets);
    Lists lists = {
        stage(work, &band, scratch), bands->strides,
        band.images, bands->height, bands->width, rows_read(state, &band),
        layer->channels, slice_of(state),
        scratch + offsets[0], (uint8_t *)(scratch + offsets[1]), (uint32_t *)(scratch + offsets[2]),
        state->tables.data,
    };
    state->isa->list_nonzeros(&lists);

    /* A part takes the panels that begin within its blocks. */
    int whole = SPARSE_VECTORS * state->isa->lanes, tap_count = layer->height * layer->width;
    int first = (int)round_up(band.first * FILTER_BLOCK, whole);
    int end = (int)least(round_up(band.end * FILTER_BLOCK, whole), layer->filters);
    const Int *taps = (const Int *)(lists.set_bits + 256);
    for (int filter = first; filter < end; filter += whole) {
        SparseProduct product = {
            &lists, taps + tap_count, taps, band.pixels,
            tap_count, filter, sparse_width(state, filter) / state->isa->lanes,
            (const float *)state->weights.data + (Int)filter * depth_of(layer),
            scratch + offsets[3], output_at(work, band.pixel, 0, end),
        };
        state->isa->multiply_sparse(&product);
    }
    map_after(work, band.pixel, band.pixels, first, end);
}

static const Kernel sparse = {.pack = pack_sparse, .plan = plan_sparse, .run = run_sparse};
