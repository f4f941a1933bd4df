/* Depthwise convolution of bytes. The weights file has [taps, channels]. */

#include "../requantize.h"
#include "rows.h"

enum { DEPTHWISE_WORDS = 192, DEPTHWISE_PIXELS = 7 }; /* on the stack, and in registers */

/* A window as the inner loop sees it: columns of so many words each. */
typedef struct {
    int columns, words, stride, dilation;
    int is_3x3; /* undilated, and of stride 1 or 2 */
} ByteWindow;

HELPER ByteWindow window_of(const Layer *layer) {
    int is_3x3 = layer->kernel_h == 3 && layer->kernel_w == 3 && layer->dilation_w == 1;
    return (ByteWindow){layer->kernel_w, (int)ceil_div(layer->kernel_h, 4), layer->stride_w,
                        layer->dilation_w, is_3x3 && layer->stride_w <= 2};
}

/* Four rows of the input, over `count` columns of which those from `start` to `stop` are inside.
   A row that lies in the padding stays on the zero points. */
typedef struct {
    const uint8_t *at[4], *zero;
    Int step[4], start, stop, count;
} ByteStrip;

/* The strip from row `tap` of the window on, which begins at the window of the result `column`. */
HELPER ByteStrip strip_of(const Row *row, int tap, Int column, Int count) {
    const Layer *layer = row->layer;
    const Sizes *sizes = row->sizes;
    Int left = column * layer->stride_w - layer->pad_left;
    ByteStrip s = {
        .zero = row->out.scales->zero, .start = min(max(-left, 0), count), .count = count};
    s.stop = max(min(sizes->width - left, count), s.start);
    for (int i = 0; i < 4; i++, tap++) {
        Int y = row->row * layer->stride_h - layer->pad_top + tap * layer->dilation_h;
        int is_inside = tap < layer->kernel_h && y >= 0 && y < sizes->height && s.start < s.stop;
        s.at[i] = is_inside
                      ? element(row->x, y * sizes->x.row + (left + s.start) * sizes->x.column, U8)
                      : s.zero;
        s.step[i] = is_inside ? sizes->x.column : 0;
    }
    return s;
}

#define FORM native
#define SIMD_SOURCE "simd/depthwise_int8.h"
#include "../each_isa.h"
#undef FORM
#define FORM emulated
#define SIMD_SOURCE "simd/depthwise_int8.h"
#include "../each_isa.h"
#undef FORM

/* Packs [vectors of channels, columns, words, lanes, 4 rows], and starts sums as `direct_int8`. */
static int pack_depthwise_int8(State *state, const void *matrix) {
    const Layer *layer = state->layer;
    ByteWindow w = window_of(layer);
    int channels = layer->channels, lanes = DISPATCH(state->isa, LANES);
    int offset = input_offset(state->isa);
    assert(((w.columns - 1) * w.dilation + 1) * w.words <= DEPTHWISE_WORDS);
    Int bytes = round_up(channels, lanes) * w.columns * w.words * 4;
    TRY(reserve(&state->weights, bytes));
    TRY(reserve(&state->start, channels * sizeof(int32_t)));
    int8_t *packed = memset(state->weights.data, 0, bytes);
    int32_t *start = memset(state->start.data, 0, channels * sizeof(int32_t));
    const int8_t *weight = matrix;
    for (int i = 0; i < layer->kernel_h; i++)
        for (int j = 0; j < w.columns; j++)
            for (int c = 0; c < channels; c++, weight++) {
                Int word = (c / lanes * w.columns + j) * w.words + i / 4;
                packed[(word * lanes + c % lanes) * 4 + i % 4] = *weight;
                start[c] += (offset - state->scales.zero[c]) * *weight;
            }
    state->scales.start = start;
    return OK;
}

static void run_depthwise_int8(Isa isa, const Row *row) {
    (has_byte_dot(isa) ? DISPATCH(isa, depthwise_row_native) : DISPATCH(isa, depthwise_row_emulated))(row);
}

API const Kernel depthwise_int8 = {.weight_type = S8,
                                   .pack = pack_depthwise_int8,
                                   .plan = plan_rows,
                                   .run = run_rows,
                                   .row = run_depthwise_int8};
