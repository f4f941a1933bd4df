/* What the generated steps, the kernels and their vector code tell each other.

   A kernel sees a tensor as a matrix with a row for each pixel and a column for each channel. It
   is split in two. Its driver, in plain C, packs the weights and cuts the work into tasks. The
   inner loops are compiled once for each instruction set, and reached through an `Isa`. */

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
    const float *data;
    Int stride, plane;
} Operand;

/* `count` pixels for an elementwise function. `x` and `y` point at the row of `pixel`. */
typedef struct {
    float *y;
    const float *x;
    Int y_stride, x_stride, pixel, count;
    int first, end; /* channels */
    int room;       /* the columns that may be written, those of padding included */
    const Operand *operands;
} Span;

typedef void Map(const Span *span);

/* Where sums go, and what happens to them on the way: y = activation(sum + residual). */
typedef struct {
    float *y;
    const float *bias, *residual, *slope;
    Int stride, residual_stride;
    int room;
    Activation activation;
    float low, high;
} Output;

typedef struct Isa Isa;
typedef struct Layer Layer;
typedef struct State State;
typedef struct Work Work;
typedef struct Row Row;

typedef struct {
    /* Turns the matrix that the weights file has into `state->weights`. NULL keeps it as it is. */
    int (*pack)(State *state, const float *matrix);
    /* Sets the tasks and the scratch for `state->sizes`. */
    int (*plan)(State *state, int threads);
    void (*run)(const Work *work, Int task, float *scratch);
    /* One row of the result, for a kernel that goes row by row. */
    void (*row)(const Isa *isa, const Row *row);
} Kernel;

/* All of a layer that is known before it runs. `filters` and `channels` count all groups. */
struct Layer {
    const Kernel *kernel;
    int channels, filters, groups;
    int height, width, down, across, gap_down, gap_across; /* the window, strides and dilation */
    int top, left, bottom, right;
    int tile, pixels;        /* the engine's choices */
    int fold;                /* the side of the squares of pixels that are staged as one */
    int phases_down, phases_across, trim_top, trim_left; /* of a deconvolution */
    int64_t weight_bytes;
    int bias, slope, affine; /* stored tensors, from 1 */
    int before, after;       /* elementwise functions, from 1 */
    Activation activation;
    float low, high;
    float alpha, beta, offset; /* of LRN */
    int counts_pads;
    /* Computes `count` rows of its input, which is in no memory. */
    void (*stage_source)(const Work *work, Int first, Int count, float *y);
    int is_planar; /* its input has any strides, and no slack to load whole vectors from */
    int is_serial; /* it loads ignored lanes from columns that another task would be writing */
};

typedef struct {
    Int batch, height, width, out_height, out_width;
    Strides x;
} Sizes;

typedef struct {
    Sizes sizes;
    const float *x, *residual;
    float *y;
    Int y_stride, residual_stride;
    int room;
    const Operand *before, *after;
    const Work *source; /* the layer that `stage_source` runs */
} Call;

/* How the result is cut into bands: `rows` rows of an image, or else `images` whole images. */
typedef struct {
    Int images, rows, per_image, count;
    Int height, width; /* of what a band reads, padding included */
    Strides strides;   /* of the same */
    Int staged;        /* the floats of its copy, or 0 where it is read in place */
    Int parts;         /* into which the filters of a band are split */
} Bands;

struct State {
    const Layer *layer;
    const Isa *isa;
    Block weights, tables;
    const float *bias, *slope, *affine;
    Sizes sizes; /* for which the rest was planned */
    Bands bands;
    Int tasks, scratch;
};

struct Work {
    const State *state;
    const Call *call;
    float *scratch;
    Int scratch_stride;
};

struct Product;
struct SparseProduct;
struct Masks;
struct Tiles;

struct Isa {
    const char *name;
    int lanes, panel; /* the floats of a vector, and the vectors of filters in a register tile */
    Map *copy;
    Map *const *maps;
    int (*has_nan)(const float *x, Int count);
    void (*multiply)(const struct Product *product);
    void (*mask_nonzeros)(const struct Masks *masks);
    void (*multiply_sparse)(const struct SparseProduct *product);
    void (*transform_input)(const struct Tiles *tiles);
    void (*transform_output)(const struct Tiles *tiles);
    void (*add_rows)(float *sums, const float *const *rows, const float *gains, int count,
                     int width);
    void (*store_sums)(const Output *out, const float *sums, int width);
    void (*scale_line)(float *y, const float *x, Int count, float gain, float shift);
    void (*depthwise_row)(const Row *row);
    void (*spread_row)(const Row *row);
    void (*max_row)(const Row *row);
    void (*average_row)(const Row *row);
    void (*normalise_pixels)(const Layer *layer, const Span *span, float *scratch);
    void (*exponentials)(float *x, Int count);
};

/* The output from `pixel` and `filter` on, which may be written as far as the filter `end`. */
HELPER Output output_at(const Work *work, Int pixel, int filter, int end) {
    const State *state = work->state;
    const Layer *layer = state->layer;
    const Call *call = work->call;
    return (Output){
        .y = call->y + pixel * call->y_stride + filter,
        .bias = state->bias ? state->bias + filter : NULL,
        .residual = call->residual ? call->residual + pixel * call->residual_stride + filter : NULL,
        .slope = state->slope ? state->slope + filter : NULL,
        .stride = call->y_stride,
        .residual_stride = call->residual_stride,
        .room = (end == layer->filters ? call->room : end) - filter,
        .activation = layer->activation,
        .low = layer->low,
        .high = layer->high,
    };
}

/* Applies the part of the epilogue that is not done in registers, while the rows are cached. */
HELPER void map_after(const Work *work, Int pixel, Int count, int first, int end) {
    const Layer *layer = work->state->layer;
    const Call *call = work->call;
    if (!layer->after) return;
    float *y = call->y + pixel * call->y_stride;
    int room = end == layer->filters ? call->room : end;
    Span span = {y, y, call->y_stride, call->y_stride, pixel, count, first, end, room, call->after};
    work->state->isa->maps[layer->after](&span);
}

/* Cuts `units` of work into runs that fit the cache, and that the threads can share evenly. */
HELPER void plan_runs(State *state, Int units, Int unit_floats, Int unit_work, int threads) {
    Int tasks = ceil_div(units, most(32768 / most(unit_floats, 1), 1));
    if (times(units, unit_work) >= SHARED_WORK) tasks = round_up(tasks, threads);
    state->bands.rows = ceil_div(units, tasks);
    state->tasks = ceil_div(units, state->bands.rows);
}
