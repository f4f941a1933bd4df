/* Opens and runs a model. All that the library knows of one is in its `Model`. */

#ifndef NETC_NET_H
#define NETC_NET_H

#include "layer.h"
#include "thread_pool.h"
#include "weights.h"

typedef struct {
    const void *data;
    int rank;
    const int64_t *shape;
} Tensor;

/* How an input is made from pixels: (pixel - mean) * scale. A size of 0 may be any. */
typedef struct {
    const char *refusal; /* why it cannot be */
    int batch, channels, height, width;
    int has_channels_last, is_rgb;
    float mean[3], scale;
} Image;

/* An input, with what to say if it is refused. */
typedef struct {
    int rank;
    Type type;
    const char *if_misshapen, *if_nan;
    Image image;
} Port;

/* The value that an input was last given from frames. */
typedef struct {
    Block block;
    int64_t shape[4];
} Converted;

typedef struct Net Net;
typedef struct Link Link;
typedef struct Turn Turn;
typedef int Step(Net *net);

/* Steps that take turns where their tensors are large. See `chain.h`. */
typedef struct {
    int first_step, count;
    int (*is_large)(Net *net);
    const Link *links;
} Chain;

typedef struct {
    int input_count, output_count, output_axes, symbol_count;
    int slot_count, stored_count, layer_count, step_count;
    const Port *ports;
    const int64_t *stored_bytes; /* from 1 */
    const Layer *layers;
    const Chain *chains; /* in order, and then one of no steps */
    Step *bind_sizes, *reserve_slots, *const *steps, *export_outputs;
} Model;

/* An open model. Each array has the count that the model gives. */
struct Net {
    const Model *model;
    Isa isa;
    Tensor *inputs, *outputs;
    Converted *converted; /* one for each input */
    int64_t *shapes;      /* of the outputs */
    Int *symbols;
    Block *slots, *stored, scratch;
    State *states;
    ThreadPool *pool; /* of the current run */
    Turn *turn;       /* of the current step, if it runs in a chain */
    const char *complaint;
    int is_timed;
    double *seconds; /* of each step in the last run that was timed */
};

/* Reads the weights, which must begin with `header`. On failure, `*net` is NULL. */
API int net_create(Net **net, const Model *model, Reader *reader, const char *header);
API void net_destroy(Net *net);

/* Takes two arrays with the layout of `Tensor`. After a failure, `net->complaint` says why. */
API int forward(Net *net, ThreadPool *pool, const void *inputs, void *outputs);
API const char *status_text(int status);
API int run_step(Net *net, int number);

/* These enclose each call that may leave a complaint. */
HELPER void begin_call(Net *net, ThreadPool *pool) {
    net->pool = pool;
    net->complaint = NULL;
}

HELPER int end_call(Net *net, int status) {
    if (status && !net->complaint) net->complaint = status_text(status);
    return status;
}

/* Runs the tasks on the net's threads, or with `threads` 1 on the caller's alone. */
HELPER void share_tasks(const Net *net, int threads, Task *task, const void *work, Int tasks) {
    if (threads > 1)
        parallel_for(net->pool, task, work, tasks);
    else
        for (Int i = 0; i < tasks; i++) task(work, i, 0);
}

/* The rest is what a model's steps call. */

API int run_layer(Net *net, int number, const Call *call);

HELPER void *slot(const Net *net, int number) { return net->slots[number].data; }
HELPER const void *stored(const Net *net, int number) { return net->stored[number].data; }

HELPER int refuse(Net *net, int status, const char *complaint) {
    net->complaint = complaint;
    return status;
}

#endif
