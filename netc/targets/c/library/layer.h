/* What a model's steps, the kernels and their vector code tell each other.

   A kernel sees a tensor as a matrix with a row for each pixel and a column for each channel. Its
   driver in `kernels/` is plain C that packs the weights and cuts the work into tasks. Its inner
   loops in `simd/` are compiled once for each instruction set. */

#ifndef NETC_LAYER_H
#define NETC_LAYER_H

#include "isa.h"
#include "weights.h"

enum {
    FILTER_BLOCK = 64,     /* filters that are packed together, whatever the length of a vector */
    SHARED_WORK = 1 << 17, /* multiplications below which a second thread does not pay */
};

typedef enum { LINEAR, RELU, CLIP, SLOPE } Activation;

typedef struct {
    Int image, channel, row, column;
} Strides;

/* What an elementwise function reads besides its main operand. `plane` counts an image's pixels. */
typedef struct {
    const void *data;
    Int stride, plane;
} Operand;

/* `count` pixels for an elementwise function. `x` and `y` point at the row of `pixel`. */
typedef struct {
    void *y;
    const void *x;
    Int y_stride, x_stride, pixel, count;
    int first, end; /* channels */
    int writable;   /* the columns that may be written, those of padding included */
    const Operand *operands;
    int is_bf16; /* a prologue stores that, in whole vectors, in place of floats */
} Span;

/* An elementwise function of the model's own. */
typedef void Map(Isa isa, const Span *span);

/* Defines the `Map` that enters the vector code `SIMD(name)`. */
#define DEFINE_MAP(name) \
    static void name(Isa isa, const Span *span) { DISPATCH(isa, name)(span); }

/* What becomes of integer sums. Each array has a number for each filter, and only `scale` and the
   bias must be there: y = activation(sum * scale + bias + residual) * gain + shift. */
typedef struct {
    const uint8_t *zero;  /* of each channel of the input */
    const int32_t *start; /* of each sum */
    const float *scale, *gain, *shift;
    const float *residual; /* the scale of a residual of bytes */
    Type type;             /* of y */
    int is_common;         /* it gives bytes, with a leaky ReLU and a shift or with neither */
} Scales;

/* Where sums go, and what happens to them on the way: y = activation(sum + residual). */
typedef struct {
    void *y;
    const void *residual;
    const float *bias, *slope;
    const Scales *scales; /* of the whole layer, in which this output begins at `filter` */
    int filter;
    Int stride, residual_stride;
    int writable;
    Activation activation;
    float low, high;
    int is_bf16; /* as in `Span`, for a kernel that `writes_bf16` */
} Output;

typedef struct State State;
typedef struct Work Work;
typedef struct Row Row;
typedef struct Layer Layer;
typedef struct Product Product;
typedef void Multiply(const Product *product);

typedef struct {
    /* 16-bit weights are widened for a kernel that takes floats. One of S8 takes bytes as input. */
    Type weight_type;
    /* Whether it can run on this processor. NULL means on any. */
    int (*suits)(Isa isa);
    /* Turns the matrix that the weights file has into `state->weights`. NULL keeps it as it is. */
    int (*pack)(State *state, const void *matrix);
    /* Sets the tasks and the scratch for `state->sizes`. */
    int (*plan)(State *state, int threads);
    void (*run)(const Work *work, Int task, void *scratch);
    /* Computes one row of the result, in a kernel that goes row by row. */
    void (*row)(Isa isa, const Row *row);
    /* Whether it can round its result for the layer that it is the source of. NULL means no. */
    int (*writes_bf16)(const State *state);
    int takes_rows; /* several of one image at once */
} Kernel;

/* All of a layer that is known before it runs. `filters` and `channels` count all groups. */
struct Layer {
    const Kernel *kernel;
    const Layer *fallback; /* what runs instead, where the kernel does not suit the processor */
    Type x_type, y_type, weight_type;
    Type result_type; /* of the kernel, ahead of `after` */
    int channels, filters, groups;
    int kernel_h, kernel_w, stride_h, stride_w, dilation_h, dilation_w;
    int pad_top, pad_left, pad_bottom, pad_right;
    int pixels; /* about how many pixels of the result make a task */
    int tile;   /* the side of a tile of Winograd's result */
    int fold;   /* the side of the squares of pixels that are staged as one */
    int phases_h, phases_w, crop_top, crop_left; /* of a deconvolution */
    int64_t weight_bytes;
    int bias, slope, affine;                      /* stored tensors, from 1 */
    int zero, scale, gain, shift, residual_scale; /* the same, for `Scales` */
    Map *before, *after; /* the prologue, and the part of the epilogue that `Output` lacks */
    Activation activation;
    float low, high;
    int size; /* of LRN, as are the next three */
    float alpha, beta, offset;
    int counts_pads, has_residual;
    int has_source; /* its input is in no memory: `Call.source` computes it, a band at a time */
    int is_planar;  /* its input has any strides, and no slack to load whole vectors from */
    int is_serial;  /* it loads ignored lanes from columns that another task would be writing */
};

typedef struct {
    Int batch, height, width, out_height, out_width;
    Strides x;
} Sizes;

/* The tensors of one run of a layer. */
typedef struct {
    Sizes sizes;
    const void *x, *residual;
    void *y;
    Int y_stride, residual_stride;
    int writable;
    float *result; /* for floats that `after` rounds to bytes, at `result_stride` */
    const Operand *before, *after;
    const Work *source;
    int is_bf16;
} Call;

/* How the result is cut into bands: `rows` rows of an image, or else `images` whole images. */
typedef struct {
    Int images, rows, per_image, count;
    Int height, width; /* of what a band reads, padding included */
    Strides strides;   /* of the same */
    Int staged;        /* the bytes of its copy, or 0 where it is read in place */
    Int parts;         /* into which the filters of a band are split */
} Bands;

/* A layer of an open net: its packed weights, and its plan for the last size. */
struct State {
    const Layer *layer;
    Isa isa;
    Type staged_type; /* what its inner loops read */
    Block weights, tables, start;
    const float *bias, *slope, *affine;
    Scales scales;
    Multiply *multiply;
    /* Rounds pixels to bfloat16, in whole vectors. */
    void (*narrow)(uint16_t *y, Int y_stride, const float *x, Int x_stride, Int count,
                   int channels);
    /* Stages a row of one plane of an image in a narrow type. */
    void (*convert_line)(void *y, const float *x, Int step, Int count, float gain, float shift);
    Sizes sizes;
    int threads;
    Bands bands;
    Int tasks, scratch; /* the scratch is each thread's, in bytes */
};

struct Work {
    const State *state;
    const Call *call;
    char *scratch;
    Int scratch_stride;
};

/* Reads and packs a layer's weights. `matrix` is memory that all layers may use for that. */
API int load_layer(State *state, const Layer *layer, Isa isa, const Block *stored, Reader *reader,
                   Block *matrix);
API void unload_layer(State *state);

HELPER Int weight_count(const Layer *layer) {
    return (Int)layer->weight_bytes / size_of(layer->weight_type);
}

HELPER Int result_stride(const Layer *layer) { return round_up(layer->filters, 16); }

/* The output from `pixel` and `filter` on, which may be written as far as the filter `end`. */
HELPER Output output_at(const Work *work, Int pixel, int filter, int end) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    const Call *call = work->call;
    Int stride = call->result ? result_stride(layer) : call->y_stride;
    int writable = end < layer->filters ? end : call->result ? (int)stride : call->writable;
    Int residual = pixel * call->residual_stride + filter;
    return (Output){
        .y = element(call->result ? call->result : call->y, pixel * stride + filter,
                     layer->result_type),
        .residual = call->residual
                        ? element(call->residual, residual, layer->residual_scale ? U8 : F32)
                        : NULL,
        .bias = state->bias ? state->bias + filter : NULL,
        .slope = state->slope ? state->slope + filter : NULL,
        .scales = &state->scales,
        .filter = filter,
        .stride = stride,
        .residual_stride = call->residual_stride,
        .writable = writable - filter,
        .activation = layer->activation,
        .low = layer->low,
        .high = layer->high,
        .is_bf16 = call->is_bf16,
    };
}

/* Applies the part of the epilogue that is not done in registers, while the rows are cached. */
HELPER void map_after(const Work *work, Int pixel, Int count, int first, int end) {
    const Layer *layer = work->state->layer;
    const Call *call = work->call;
    if (!layer->after) return;
    Output from = output_at(work, pixel, 0, end);
    Span span = {
        .y = element(call->y, pixel * call->y_stride, layer->y_type),
        .x = from.y,
        .y_stride = call->y_stride,
        .x_stride = from.stride,
        .pixel = pixel,
        .count = count,
        .first = first,
        .end = end,
        .writable = end == layer->filters ? call->writable : end,
        .operands = call->after,
    };
    layer->after(work->state->isa, &span);
}

/* Cuts `units` of work into runs that fit the cache, and that the threads can share evenly. */
HELPER void plan_runs(State *state, Int units, Int unit_values, Int unit_work, int threads) {
    Int tasks = ceil_div(units, max(32768 / max(unit_values, 1), 1));
    if (times(units, unit_work) >= SHARED_WORK) tasks = round_up(tasks, threads);
    state->bands.rows = ceil_div(units, tasks);
    state->tasks = ceil_div(units, state->bands.rows);
}

#endif
