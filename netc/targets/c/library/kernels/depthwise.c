/* Depthwise convolution. The weights are [taps, channels]. */

#include "../epilogue.h"
#include "rows.h"

/* Three rows of the input. One that lies in the padding stays on a vector of zeros. */
typedef struct {
    const float *at[3];
    Int step[3];
} Strip;

/* Whether the window is the common one, 3x3 and padded by at most 1, which has its own loop. */
HELPER int slides(const Layer *layer) {
    int is_dense = layer->dilation_h == 1 && layer->dilation_w == 1;
    int is_3x3 = layer->kernel_h == 3 && layer->kernel_w == 3 && is_dense;
    return is_3x3 && layer->stride_w <= 2 && layer->pad_left <= 1 && layer->pad_right <= 1;
}

#define SIMD_SOURCE "simd/depthwise.h"
#include "../each_isa.h"

static void run_depthwise_row(Isa isa, const Row *row) { DISPATCH(isa, depthwise_row)(row); }

static int depthwise_writes_bf16(const State *state) {
    return slides(state->layer) && !state->layer->after && state->isa == AVX512;
}

API const Kernel depthwise = {.plan = plan_rows,
                              .run = run_rows,
                              .row = run_depthwise_row,
                              .writes_bf16 = depthwise_writes_bf16,
                              .takes_rows = 1};
