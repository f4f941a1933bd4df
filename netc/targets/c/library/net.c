#include "net.h"

#include "chain.h"
#include "platform.h"
#include "vectors.h"

#define SIMD_SOURCE "simd/inputs.h"
#include "each_isa.h"

static int load_weights(Net *net, Reader *reader, const char *header) {
    const Model *model = net->model;
    TRY(read_header(reader, header));
    for (int i = 1; i <= model->stored_count; i++)
        TRY(read_block(reader, &net->stored[i], model->stored_bytes[i]));
    Block matrix = {0};
    int status = OK;
    for (int i = 0; i < model->layer_count && !status; i++)
        status =
            load_layer(&net->states[i], &model->layers[i], net->isa, net->stored, reader, &matrix);
    release(&matrix);
    return status ? status : read_checksum(reader);
}

static int allocate_arrays(Net *net) {
    const Model *model = net->model;
#define ALLOCATE(array, count) (net->array = calloc(model->count + 1, sizeof *net->array))
    int has_all = ALLOCATE(inputs, input_count) && ALLOCATE(outputs, output_count) &&
                  ALLOCATE(shapes, output_axes) && ALLOCATE(symbols, symbol_count) &&
                  ALLOCATE(slots, slot_count) && ALLOCATE(stored, stored_count) &&
                  ALLOCATE(states, layer_count) && ALLOCATE(seconds, step_count) &&
                  ALLOCATE(converted, input_count);
    return has_all ? OK : NO_MEMORY;
}

API int net_create(Net **net, const Model *model, Reader *reader, const char *header) {
    *net = NULL;
    Isa isa = best_isa();
    if (!isa) return BAD_PROCESSOR;
    Net *made = calloc(1, sizeof *made);
    if (!made) return NO_MEMORY;
    made->model = model;
    made->isa = isa;
    int status = allocate_arrays(made);
    if (!status) status = load_weights(made, reader, header);
    if (status)
        net_destroy(made);
    else
        *net = made;
    return status;
}

API void net_destroy(Net *net) {
    if (!net) return;
    const Model *model = net->model;
    for (int i = 0; net->slots && i < model->slot_count; i++) release(&net->slots[i]);
    for (int i = 1; net->stored && i <= model->stored_count; i++) release(&net->stored[i]);
    for (int i = 0; net->states && i < model->layer_count; i++) unload_layer(&net->states[i]);
    for (int i = 0; net->converted && i < model->input_count; i++)
        release(&net->converted[i].block);
    release(&net->scratch);
    void *arrays[] = {net->inputs, net->outputs, net->shapes,  net->symbols,   net->slots,
                      net->stored, net->states,  net->seconds, net->converted, net};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free(arrays[i]);
}

/* A layer's tasks from `first` on. */
typedef struct {
    Work work;
    Int first;
} Tasks;

static void run_task(const void *argument, Int task, int thread) {
    const Tasks *tasks = argument;
    const Work *work = &tasks->work;
    const Layer *layer = work->state->layer;
    unsigned mode = float_mode();
    if (layer->weight_bytes) set_float_mode(mode | FLUSH_TO_ZERO);
    layer->kernel->run(work, tasks->first + task, work->scratch + thread * work->scratch_stride);
    set_float_mode(mode);
}

API __attribute__((noinline)) int run_layer(Net *net, int number, const Call *call) {
    State *state = &net->states[number];
    const Sizes *sizes = &call->sizes;
    int threads = state->layer->is_serial ? 1 : pool_size(net->pool);
    if (!sizes->batch || !sizes->out_height || !sizes->out_width) return OK;
    if (threads != state->threads || memcmp(&state->sizes, sizes, sizeof *sizes)) {
        state->sizes = *sizes;
        state->threads = 0; /* so that a plan which fails is made again */
        TRY(state->layer->kernel->plan(state, threads));
        state->threads = threads;
    }
    Turn *turn = net->turn;
    if (turn && !turn->tasks) note_plan(turn, state, call);
    Int first = turn ? turn->first : 0, end = turn ? turn->end : state->tasks;
    Int stride = round_up(state->scratch + 4 * SLACK, 4096);
    TRY(reserve(&net->scratch, times(stride, threads)));
    Tasks tasks = {{state, call, net->scratch.data, stride}, first};
    share_tasks(net, end - first > 1 ? threads : 1, run_task, &tasks, end - first);
    return OK;
}

static int accept_shape(Net *net, const Tensor *input, const Port *port) {
    if (input->rank != port->rank) return refuse(net, BAD_SHAPE, port->if_misshapen);
    if (!input->data || (input->rank && !input->shape)) return BAD_ARGUMENT;
    int64_t count = 1;
    for (int axis = 0; axis < input->rank; axis++) {
        count = times(count, input->shape[axis]);
        if (count < 1 || count > INT32_MAX) return refuse(net, BAD_SHAPE, port->if_misshapen);
    }
    return OK;
}

static int accept_values(Net *net, int number) {
    const Tensor *input = &net->inputs[number];
    const Port *port = &net->model->ports[number];
    if (port->type != F32 || input->data == net->converted[number].block.data) return OK;
    Int count = 1;
    for (int axis = 0; axis < input->rank; axis++) count *= (Int)input->shape[axis];
    int has_nan = DISPATCH(net->isa, has_nan)(input->data, count);
    return has_nan ? refuse(net, BAD_VALUE, port->if_nan) : OK;
}

API int run_step(Net *net, int number) {
    if (!net->is_timed) return net->model->steps[number](net);
    double start = clock_seconds();
    TRY(net->model->steps[number](net));
    net->seconds[number] += clock_seconds() - start;
    return OK;
}

static int run_steps(Net *net) {
    const Chain *chain = net->model->chains;
    if (net->is_timed) memset(net->seconds, 0, net->model->step_count * sizeof *net->seconds);
    for (int i = 0; i < net->model->step_count;) {
        const Chain *next = chain->count && chain->first_step == i ? chain++ : NULL;
        int is_chained = next && next->is_large(net);
        TRY(is_chained ? run_chain(net, next) : run_step(net, i));
        i += is_chained ? next->count : 1;
    }
    return OK;
}

static int run_model(Net *net, const void *inputs, void *outputs) {
    const Model *model = net->model;
    if ((model->input_count && !inputs) || (model->output_count && !outputs)) return BAD_ARGUMENT;
    if (inputs) memcpy(net->inputs, inputs, model->input_count * sizeof(Tensor));
    for (int i = 0; i < model->input_count; i++)
        TRY(accept_shape(net, &net->inputs[i], &model->ports[i]));
    TRY(model->bind_sizes(net));
    for (int i = 0; i < model->input_count; i++) TRY(accept_values(net, i));
    TRY(model->reserve_slots(net));
    TRY(revive_pool(net->pool));
    TRY(run_steps(net));
    TRY(model->export_outputs(net));
    if (outputs) memcpy(outputs, net->outputs, model->output_count * sizeof(Tensor));
    return OK;
}

API int forward(Net *net, ThreadPool *pool, const void *inputs, void *outputs) {
    begin_call(net, pool);
    return end_call(net, run_model(net, inputs, outputs));
}

API const char *status_text(int status) {
    switch (status) {
    case OK: return "no error";
    case BAD_ARGUMENT: return "a pointer is NULL, or the number of threads is negative";
    case NO_MEMORY: return "there is not enough memory";
    case NO_THREADS: return "the system refused to start a thread";
    case UNREADABLE: return "the weights file is missing or cannot be read";
    case DAMAGED: return "the weights are cut off or damaged";
    case FOREIGN: return "the weights are not those that netc wrote with this code";
    case BAD_SHAPE: return "an input has a rank or a size that the network cannot take";
    case BAD_VALUE: return "an input holds NaN, or an index or a box is out of range";
    case BAD_PROCESSOR: return "this processor has none of the instruction sets that were built";
    default: return "unknown status";
    }
}
