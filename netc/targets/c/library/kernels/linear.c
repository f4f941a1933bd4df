/* An inner product of few images, whose time is that of reading the weights.

   The weights file has a row of filters for each input. The rows of inputs that are zero are never
   read, and a run of rows serves all images while it is in the cache. */

#include "../epilogue.h"

enum { ROWS_AT_ONCE = 128, IMAGES_AT_ONCE = 8 };

#define SIMD_SOURCE "simd/linear.h"
#include "../each_isa.h"

static int plan_linear(State *state, int threads) {
    const Layer *layer = state->layer;
    Int parts = ceil_div(layer->filters, state->sizes.batch > 1 ? 512 : 4096);
    if (layer->weight_bytes >= 4 * SHARED_WORK) parts = round_up(parts, threads);
    Int width = round_up(ceil_div(layer->filters, parts), 16);
    state->bands.width = width;
    state->bands.parts = ceil_div(layer->filters, width);
    state->tasks = state->bands.parts * ceil_div(state->sizes.batch, IMAGES_AT_ONCE);
    state->scratch = IMAGES_AT_ONCE * width * sizeof(float);
    return OK;
}

static void add_inputs(Isa isa, float *sums, int width, const float *x, int count,
                       const float *weights, Int stride) {
    const float *rows[ROWS_AT_ONCE];
    float gains[ROWS_AT_ONCE];
    int kept = 0;
    for (int k = 0; k < count; k++) {
        rows[kept] = weights + k * stride;
        gains[kept] = x[k];
        kept += x[k] != 0;
    }
    DISPATCH(isa, add_rows)(sums, rows, gains, kept, width);
}

static void run_linear(const Work *work, Int task, void *scratch) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    const Sizes *sizes = &state->sizes;
    Int image = task / state->bands.parts * IMAGES_AT_ONCE;
    Int images = min(sizes->batch - image, IMAGES_AT_ONCE);
    Int width = state->bands.width, stride = round_up(layer->filters, 16);
    int first = (int)(task % state->bands.parts * width);
    int end = (int)min(first + width, layer->filters);
    const float *weights = (const float *)state->weights.data + first;
    float *sums = scratch;
    assert(layer->groups == 1 && sizes->x.channel == 1);
    memset(sums, 0, images * width * sizeof(float));
    for (Int pixel = 0; pixel < sizes->height * sizes->width; pixel++)
        for (int c = 0; c < layer->channels; c += ROWS_AT_ONCE) {
            int count = (int)min(layer->channels - c, ROWS_AT_ONCE);
            const float *x =
                (const float *)work->call->x + image * sizes->x.image + pixel * sizes->x.column + c;
            for (Int i = 0; i < images; i++)
                add_inputs(state->isa, sums + i * width, end - first, x + i * sizes->x.image, count,
                           weights + (pixel * layer->channels + c) * stride, stride);
        }
    for (Int i = 0; i < images; i++) {
        Output out = output_at(work, image + i, first, end);
        DISPATCH(state->isa, store_sums)(&out, sums + i * width, end - first);
    }
    map_after(work, image, images, first, end);
}

API const Kernel linear = {.plan = plan_linear, .run = run_linear};
