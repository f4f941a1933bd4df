/* Deconvolution, as a convolution of stride 1 for each phase of its stride.

   Window (i, j) of phase (a, b) gives the pixel (i * phases_h + a - crop_top,
   j * phases_w + b - crop_left), so no zeros are multiplied and no sums are scattered. */

#include "direct.h"

static Int coarse_height(const State *state) {
    return ceil_div(state->sizes.out_height + state->layer->crop_top, state->layer->phases_h);
}

static Int coarse_width(const State *state) {
    return ceil_div(state->sizes.out_width + state->layer->crop_left, state->layer->phases_w);
}

static int plan_deconv(State *state, int threads) {
    return plan_windows(state, coarse_height(state), coarse_width(state), threads);
}

/* Computes the row of the result that begins at `pixel`, from the windows that begin at `window`.
 */
static void deconvolve_row(const Work *work, const void *x, Int window, Int pixel, int phase_h) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    int step = layer->phases_w, filters = layer->filters / layer->groups;
    for (int phase = 0; phase < step; phase++) {
        Int skipped = ceil_div(max(layer->crop_left - phase, 0), step);
        Int column = skipped * step + phase - layer->crop_left;
        for (int group = 0; column < state->sizes.out_width && group < layer->groups; group++) {
            Product product =
                group_product(state, x, group, (phase_h * step + phase) * layer->groups + group);
            product.rows += window + skipped;
            product.count = ceil_div(state->sizes.out_width - column, step);
            product.out = output_at(work, pixel + column, group * filters, (group + 1) * filters);
            product.out.stride *= step;
            product.out.residual_stride *= step;
            state->multiply(&product);
        }
    }
    map_after(work, pixel, state->sizes.out_width, 0, layer->filters);
}

static void run_deconv(const Work *work, Int task, void *scratch) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    const Sizes *sizes = &state->sizes;
    Band band = band_of(state, task, coarse_height(state), coarse_width(state));
    const void *x = stage(work, &band, scratch);
    for (int phase = 0; phase < layer->phases_h; phase++)
        for (Int i = 0; i < band.images * band.rows; i++) {
            Int row = (band.row + i % band.rows) * layer->phases_h + phase - layer->crop_top;
            Int pixel = ((band.image + i / band.rows) * sizes->out_height + row) * sizes->out_width;
            if (row >= 0 && row < sizes->out_height)
                deconvolve_row(work, x, i * coarse_width(state), pixel, phase);
        }
}

API const Kernel deconv = {.pack = pack_direct, .plan = plan_deconv, .run = run_deconv};
