#include "staging.h"

#include "../vectors.h"
#include "rows.h"

#define SIMD_SOURCE "simd/staging.h"
#include "../each_isa.h"

/* Writes `count` elements of padding for one channel. */
static void pad_line(const State *state, void *y, Int count, int channel) {
    int byte = state->scales.zero ? state->scales.zero[channel] : 0;
    if (count > 0) memset(y, byte, count * size_of(state->staged_type));
}

/* Writes `count` pixels of padding: zeros, or the zero points of bytes. */
static void pad(const State *state, void *y, Int count) {
    Int bytes = state->bands.strides.column * size_of(state->staged_type);
    if (count <= 0) return;
    if (!state->scales.zero) {
        memset(y, 0, count * bytes);
        return;
    }
    memcpy(y, state->scales.zero, state->layer->channels);
    for (Int done = 1; done < count; done *= 2)
        memcpy(element(y, done * bytes, U8), y, min(done, count - done) * bytes);
}

/* Stages `count` pixels that have their channels last, in the source and in the copy. */
static void stage_pixels(const Work *work, void *y, const void *x, Int count) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    Int stride = state->bands.strides.column;
    Span span = {
        .y = y,
        .y_stride = stride,
        .x = x,
        .x_stride = state->sizes.x.column,
        .count = count,
        .end = layer->channels,
        .writable = (int)stride,
        .operands = work->call->before,
        .is_bf16 = state->staged_type == BF16,
    };
    if (layer->before)
        layer->before(state->isa, &span);
    else if (span.is_bf16)
        state->narrow(y, stride, x, span.x_stride, count, layer->channels);
    else
        DISPATCH(state->isa, copy_pixels)(&span, size_of(layer->x_type));
}

/* `count` elements of one channel of an image, through the built-in preprocessing. */
static void stage_line(const State *state, void *y, Int y_step, const float *x, Int x_step,
                       Int count, int channel) {
    float gain = state->affine ? state->affine[2 * channel] : 1;
    float shift = state->affine ? state->affine[2 * channel + 1] : 0;
    if (state->staged_type != F32)
        state->convert_line(y, x, x_step, count, gain, shift);
    else if (x_step == 1 && y_step == 1)
        DISPATCH(state->isa, scale_line)(y, x, count, gain, shift);
    else
        for (Int i = 0; i < count; i++) ((float *)y)[i * y_step] = x[i * x_step] * gain + shift;
}

/* Row `row` of an image that is not laid out as the copy is. With `fold`, a pixel of the copy has
   the channels of a square of pixels, which makes a strided layer one of stride 1. */
static void stage_planes(const State *state, void *y, const float *x, Int row) {
    const Layer *layer = state->layer;
    const Sizes *sizes = &state->sizes;
    Strides from = sizes->x, to = state->bands.strides;
    int fold = (int)max(layer->fold, 1), channels = layer->channels / (fold * fold);
    Int width = state->bands.width;
    Type type = state->staged_type;
    if (to.column != 1) pad(state, y, width);
    for (int c = 0; c < layer->channels; c++, y = element(y, to.channel, type)) {
        Int source_row = row * fold + c / channels / fold - layer->pad_top;
        Int shift = c / channels % fold - layer->pad_left;
        Int start = min(ceil_div(max(-shift, 0), fold), width);
        Int stop = max(min(ceil_div(sizes->width - shift, fold), width), start);
        if (source_row < 0 || source_row >= sizes->height) stop = start;
        if (stop > start) {
            Int offset = c % channels * from.channel + source_row * from.row +
                         (start * fold + shift) * from.column;
            stage_line(state, element(y, start * to.column, type), to.column, x + offset,
                       fold * from.column, stop - start, c % channels);
        }
        if (to.column == 1) {
            pad_line(state, y, start, c);
            pad_line(state, element(y, stop, type), width - stop, c);
        }
    }
}

static void stage_image(const Work *work, char *y, const char *x, Int first_row, Int rows) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    const Sizes *sizes = &state->sizes;
    Int row = state->bands.strides.row * size_of(state->staged_type);
    Int column = state->bands.strides.column * size_of(state->staged_type);
    Int x_row = sizes->x.row * size_of(layer->x_type);
    Int width = state->bands.width, left = min(layer->pad_left, width);
    Int inside = min(sizes->width, width - left);
    if (layer->is_planar) {
        for (Int i = 0; i < rows; i++)
            stage_planes(state, y + i * row, (const void *)x, first_row + i);
        return;
    }
    first_row -= layer->pad_top;
    Int start = min(max(-first_row, 0), rows);
    Int stop = max(min(sizes->height - first_row, rows), start);
    pad(state, y, start * width);
    if (width == sizes->width && !left && sizes->x.row == width * sizes->x.column) {
        if (stop > start)
            stage_pixels(work, y + start * row, x + (first_row + start) * x_row,
                         (stop - start) * width);
    } else {
        for (Int i = start; i < stop; i++) {
            pad(state, y + i * row, left);
            stage_pixels(work, y + i * row + left * column, x + (first_row + i) * x_row, inside);
            pad(state, y + i * row + (left + inside) * column, width - left - inside);
        }
    }
    pad(state, y + stop * row, (rows - stop) * width);
}

/* Computes the rows that a band reads, where the layer before is fused with this one. */
static void stage_source(const Work *work, const Band *band, void *y) {
    const State *state = work->state, *source = work->call->source->state;
    const Kernel *kernel = source->layer->kernel;
    Call call = *work->call->source->call;
    call.y = y;
    call.y_stride = state->bands.strides.column;
    call.writable = (int)call.y_stride;
    call.is_bf16 = state->staged_type == BF16 && kernel->writes_bf16 && kernel->writes_bf16(source);
    Int first = band->image * state->sizes.height + band->row;
    fill_rows(&(Work){.state = source, .call = &call}, first, band->images * band->rows, 0);
    if (state->staged_type == BF16 && !call.is_bf16)
        state->narrow(y, call.y_stride, y, call.y_stride, band->pixels, state->layer->channels);
}

/* The caller's image is seldom in the cache, and windows read it in an order that the processor
   does not foresee. */
static void prefetch_planes(const State *state, const Band *band, const float *x) {
    Strides s = state->sizes.x;
    Int rows = rows_read(state, band), count = s.row == state->sizes.width ? rows * s.row : 0;
    for (Int image = 0; image < band->images; image++)
        for (int c = 0; c < state->layer->channels; c++)
            for (Int i = 0; i < count; i += CACHE_LINE / sizeof *x)
                __builtin_prefetch(x + image * s.image + c * s.channel + i, 0, 2);
}

API const void *stage(const Work *work, const Band *band, void *scratch) {
    const State *state = work->state;
    if (state->layer->has_source) {
        stage_source(work, band, scratch);
        return scratch;
    }
    Strides from = state->sizes.x;
    Type type = state->layer->x_type;
    Int first_row = band->row * state->layer->stride_h;
    if (!state->bands.staged) {
        const void *x =
            element(work->call->x, band->image * from.image + first_row * from.row, type);
        if (state->layer->is_planar && from.column == 1) prefetch_planes(state, band, x);
        return x;
    }
    for (Int i = 0; i < band->images; i++)
        stage_image(work, element(scratch, i * state->bands.strides.image, state->staged_type),
                    element(work->call->x, (band->image + i) * from.image, type), first_row,
                    rows_read(state, band));
    return scratch;
}
