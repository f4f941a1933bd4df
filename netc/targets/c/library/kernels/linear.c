#include "linear.h"

#include "../epilogue.h"

enum { ROWS_AT_ONCE = 128, IMAGES_AT_ONCE = 8 };

#define SIMD_SOURCE "simd/linear.h"
#include "../each_isa.h"

/* The filters in a run of 16 words. */
static Int run_length(const Layer *layer) { return 64 / size_of(layer->kernel->weight_type); }

API int pack_linear(State *state, const void *matrix) {
    const Layer *layer = state->layer;
    Type type = layer->weight_type;
    Int length = run_length(layer);
    TRY(reserve(&state->weights, layer->weight_bytes));
    for (Int run = 0; run < weight_count(layer); run += length)
        for (Int part = 0; part < length / 16; part++)
            scatter(element(state->weights.data, run + part, type), length / 16,
                    element(matrix, run + 16 * part, type), 16, type);
    return OK;
}

API int plan_linear(State *state, int threads) {
    const Layer *layer = state->layer;
    Int parts = ceil_div(layer->filters, state->sizes.batch > 1 ? 512 : 4096);
    if (layer->weight_bytes >= 4 * SHARED_WORK) parts = round_up(parts, threads);
    Int width = round_up(ceil_div(layer->filters, parts), run_length(layer));
    state->bands.width = width;
    state->bands.parts = ceil_div(layer->filters, width);
    state->tasks = state->bands.parts * ceil_div(state->sizes.batch, IMAGES_AT_ONCE);
    state->scratch = IMAGES_AT_ONCE * width * sizeof(float);
    return OK;
}

/* Adds the rows of `count` inputs, from `channel` on. A row has `stride` bytes. */
static void add_inputs(const State *state, float *sums, int width, const void *x, int channel,
                       int count, const char *weights, Int stride) {
    Type type = state->layer->kernel->weight_type;
    const char *rows[ROWS_AT_ONCE + 8];
    float gains[ROWS_AT_ONCE];
    int kept = 0;
    for (int k = 0, c = channel; k < count; k++, c++) {
        float gain = type == S8 ? (float)(((const uint8_t *)x)[c] - state->scales.zero[c])
                                : ((const float *)x)[c];
        rows[kept] = weights + k * stride;
        gains[kept] = gain;
        kept += gain != 0;
    }
    for (int i = 0; i < 8; i++) rows[kept + i] = weights; /* what is fetched ahead at the end */
    DISPATCH(state->isa, add_rows)(sums, rows, gains, kept, width, type);
}

API void run_inner_product(const Work *work, Int task, void *scratch, StoreSums *store_sums) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    const Sizes *sizes = &state->sizes;
    Type type = layer->kernel->weight_type;
    Int image = task / state->bands.parts * IMAGES_AT_ONCE;
    Int images = min(sizes->batch - image, IMAGES_AT_ONCE), width = state->bands.width;
    Int stride = round_up(layer->filters, run_length(layer)) * size_of(type);
    int first = (int)(task % state->bands.parts * width);
    int end = (int)min(first + width, layer->filters);
    const char *weights = element(state->weights.data, first, type);
    float *sums = scratch;
    assert(layer->groups == 1 && sizes->x.channel == 1);
    memset(sums, 0, images * width * sizeof(float));
    for (Int pixel = 0; pixel < sizes->height * sizes->width; pixel++)
        for (int c = 0; c < layer->channels; c += ROWS_AT_ONCE)
            for (Int i = 0; i < images; i++) {
                Int at = (image + i) * sizes->x.image + pixel * sizes->x.column;
                add_inputs(state, sums + i * width, end - first,
                           element(work->call->x, at, layer->x_type), c,
                           (int)min(layer->channels - c, ROWS_AT_ONCE),
                           weights + (pixel * layer->channels + c) * stride, stride);
            }
    for (Int i = 0; i < images; i++) {
        Output out = output_at(work, image + i, first, end);
        store_sums(&out, sums + i * width, end - first);
    }
    map_after(work, image, images, first, end);
}

static void run_linear(const Work *work, Int task, void *scratch) {
    run_inner_product(work, task, scratch, DISPATCH(work->state->isa, store_floats));
}

API const Kernel linear = {.plan = plan_linear, .run = run_linear};
API const Kernel linear_bf16 = {
    .weight_type = BF16, .pack = pack_linear, .plan = plan_linear, .run = run_linear};
