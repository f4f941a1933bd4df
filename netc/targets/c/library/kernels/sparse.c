/* Convolution that skips the zeros which a ReLU leaves, about half of its input.

   Each pixel of a band gets a mask of its nonzero channels, for a slice of the channels at a time.
   It then meets a block of filters, whose slice of weights stays in the first-level cache. Where
   loads are too narrow to feed that, the direct kernel runs instead. */

#include "../epilogue.h"
#include "direct.h"

enum { SLICE = 64 }; /* the bits of a mask */

typedef struct {
    const float *x;
    Int stride, pixels;
    int channels;
    uint64_t *bits; /* [slices, pixels] */
} Masks;

typedef struct {
    const Masks *masks;
    const Int *rows, *taps; /* in pixels */
    Int count;
    Int run; /* the pixels among which pairs are formed */
    int tap_count, filter, width;
    const float *weights;
    float *sums; /* of each pixel, between one slice and the next */
    Output out;
} SparseProduct;

/* One tap of one slice of the channels. */
typedef struct {
    const float *x, *weights;
    const uint64_t *masks;
    Int stride;
    int is_first, is_last;
} Slice;

#define SIMD_SOURCE "simd/sparse.h"
#include "../each_isa.h"

/* clang-format off */
#define DISPATCH_WIDE(isa, name) \
    (IF_AVX512((isa) == AVX512 ? name##_avx512 :) IF_AVX2((isa) == AVX2 ? name##_avx2 :) 0)
/* clang-format on */

/* Whether this kernel runs. Half a block has too few sums to keep two multipliers busy. */
static int skips_zeros(const State *state) {
    return lanes_of(state->isa) >= 8 && state->layer->filters > FILTER_BLOCK / 2;
}

static int sparse_width(const Layer *layer, int filter) {
    return layer->filters - filter > FILTER_BLOCK / 2 ? FILTER_BLOCK : FILTER_BLOCK / 2;
}

static int pack_sparse(State *state, const void *matrix) {
    const Layer *layer = state->layer;
    if (!skips_zeros(state)) return pack_direct(state, matrix);
    Int depth = depth_of(layer);
    TRY(reserve_floats(&state->weights, depth * round_up(layer->filters, FILTER_BLOCK / 2)));
    float *to = state->weights.data;
    for (int filter = 0; filter < layer->filters; filter += FILTER_BLOCK)
        to = pack_panel(to, element(matrix, filter, F32), layer->filters, depth,
                        sparse_width(layer, filter), layer->filters - filter);
    return OK;
}

/* The pixels of the source as far as the last tap of the last of `count` windows. */
static Int pixels_reached(const State *state, Int count) {
    const Int *taps = state->tables.data;
    int tap_count = state->layer->kernel_h * state->layer->kernel_w;
    return taps[tap_count + count - 1] + taps[tap_count - 1] + 1;
}

/* The scratch has the staged band, the sums and the masks. The tables have taps and windows. */
static int plan_sparse(State *state, int threads) {
    const Layer *layer = state->layer;
    const Bands *bands = &state->bands;
    if (!skips_zeros(state)) return plan_direct(state, threads);
    Int out_width = state->sizes.out_width, tap_count = layer->kernel_h * layer->kernel_w;
    plan_bands(state, state->sizes.out_height, out_width, 1, 1, threads);
    Int count = bands->images * bands->rows * out_width;
    TRY(reserve(&state->tables, times(tap_count + count, sizeof(Int))));
    Int image = bands->strides.image / bands->strides.column;
    Int row = bands->strides.row / bands->strides.column, *taps = state->tables.data;
    Int *windows = list_windows(taps, 1, layer->kernel_h, layer->kernel_w,
                                (Strides){0, 0, row * layer->dilation_h, layer->dilation_w});
    list_windows(windows, bands->images, bands->rows, out_width,
                 (Strides){image, 0, row * layer->stride_h, layer->stride_w});
    Int masks = pixels_reached(state, count) * ceil_div(layer->channels, SLICE);
    state->scratch =
        bands->staged + count * FILTER_BLOCK * sizeof(float) + masks * sizeof(uint64_t);
    return OK;
}

static void run_sparse(const Work *work, Int task, void *scratch) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    if (!skips_zeros(state)) {
        run_direct(work, task, scratch);
        return;
    }
    Int out_width = state->sizes.out_width;
    Band band = band_of(state, task, state->sizes.out_height, out_width);
    int tap_count = layer->kernel_h * layer->kernel_w;
    const Int *taps = state->tables.data, *windows = taps + tap_count;
    float *sums = element(scratch, state->bands.staged, U8);
    Masks masks = {stage(work, &band, scratch), state->bands.strides.column,
                   pixels_reached(state, band.pixels), layer->channels,
                   (uint64_t *)(sums + band.pixels * FILTER_BLOCK)};
    void (*mask_nonzeros)(const Masks *) = DISPATCH_WIDE(state->isa, mask_nonzeros);
    void (*multiply_sparse)(const SparseProduct *) = DISPATCH_WIDE(state->isa, multiply_sparse);
    assert(layer->groups == 1 && state->bands.strides.channel == 1);
    mask_nonzeros(&masks);

    /* A pixel's partner decides the order of its sum, so it must not depend on the bands. */
    Int run = out_width > 1 ? out_width : band.rows;
    int end = filter_of_block(layer, band.end);
    for (int filter = band.first * FILTER_BLOCK; filter < end; filter += FILTER_BLOCK) {
        SparseProduct product = {
            &masks,
            windows,
            taps,
            band.pixels,
            run,
            tap_count,
            filter,
            sparse_width(layer, filter),
            (const float *)state->weights.data + (Int)filter * depth_of(layer),
            sums,
            output_at(work, band.pixel, 0, end),
        };
        multiply_sparse(&product);
    }
    finish_band(work, &band);
}

API const Kernel sparse = {.pack = pack_sparse, .plan = plan_sparse, .run = run_sparse};
