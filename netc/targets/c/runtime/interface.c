/* The public functions. */

struct ${name}_net {
    Net net;
};

static const Isa *best_isa(int is_narrow) {
    (void)is_narrow;
#if NETC_AVX2
    int has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                   __builtin_cpu_supports("bmi");
#if NETC_AVX512
    if (has_avx2 && __builtin_cpu_supports("avx512f") && !is_narrow) return &isa_avx512;
#endif
    if (has_avx2) return &isa_avx2;
#endif
#if NETC_NEON
    return &isa_neon;
#elif NETC_PORTABLE
    return &isa_portable;
#else
    return NULL;
#endif
}

static int load_layer(Net *net, int number, Reader *reader, Block *matrix) {
    const Layer *layer = &layers[number];
    State *state = &net->states[number];
    state->layer = layer;
    /* Eight filters would leave half of every 512-bit vector idle. */
    state->isa = best_isa(layer->filters / (layer->kernel->pack ? layer->groups : 1) <= 8);
    state->bias = stored(net, layer->bias);
    state->slope = stored(net, layer->slope);
    state->affine = stored(net, layer->affine);
    if (!layer->weight_bytes) return OK;
    if (!layer->kernel->pack) return read_block(reader, &state->weights, layer->weight_bytes);
    TRY(read_block(reader, matrix, layer->weight_bytes));
    return layer->kernel->pack(state, matrix->data);
}

static int load_weights(Net *net, Reader *reader) {
    TRY(read_header(reader, WEIGHTS_HEADER, sizeof WEIGHTS_HEADER - 1));
    for (int i = 1; i <= STORED; i++) TRY(read_block(reader, &net->stored[i], stored_bytes[i]));
    Block matrix = {0};
    int status = OK;
    for (int i = 0; i < LAYERS && !status; i++) status = load_layer(net, i, reader, &matrix);
    free(matrix.data);
    return status ? status : read_checksum(reader);
}

static int create(${name}_net **result, Reader *reader, int threads) {
    if (threads < 0 || !best_isa(0)) return BAD_ARGUMENT;
    ${name}_net *made = calloc(1, sizeof *made);
    if (!made) return NO_MEMORY;
    made->net.isa = best_isa(0);
    int status = load_weights(&made->net, reader);
    if (!status) status = start_team(&made->net.team, threads);
    if (status)
        ${name}_close(made);
    else
        *result = made;
    return status;
}

int ${name}_open_memory(${name}_net **net, const void *weights, size_t bytes, int threads) {
    if (net) *net = NULL;
    if (!net || !weights) return BAD_ARGUMENT;
    return create(net, &(Reader){.memory = weights, .left = bytes}, threads);
}

int ${name}_open(${name}_net **net, const char *weights_path, int threads) {
    if (!net || !weights_path) return ${name}_open_memory(net, EMBEDDED, EMBEDDED_BYTES, threads);
    *net = NULL;
    Reader reader = {.file = fopen(weights_path, "rb")};
    if (!reader.file) return UNREADABLE;
    int status = create(net, &reader, threads);
    fclose(reader.file);
    return status;
}

void ${name}_close(${name}_net *made) {
    if (!made) return;
    Net *net = &made->net;
    stop_team(&net->team);
    for (int i = 0; i < SLOTS; i++) free(net->slots[i].data);
    for (int i = 1; i <= STORED; i++) free(net->stored[i].data);
    for (int i = 0; i < LAYERS; i++) {
        free(net->states[i].weights.data);
        free(net->states[i].tables.data);
    }
    free(net->scratch.data);
    free(made);
}

static int accept_input(Net *net, const ${name}_tensor *input, const Port *port) {
    if (input->rank != port->rank) return refuse(net, BAD_SHAPE, port->if_misshapen);
    if (!input->data || (input->rank && !input->shape)) return BAD_ARGUMENT;
    int64_t count = 1;
    for (int axis = 0; axis < input->rank; axis++) {
        count = times(count, input->shape[axis]);
        if (count < 1 || count > INT32_MAX) return refuse(net, BAD_SHAPE, port->if_misshapen);
    }
    return OK;
}

static int accept_values(Net *net, const ${name}_tensor *input, const Port *port) {
    Int count = 1;
    for (int axis = 0; axis < input->rank; axis++) count *= input->shape[axis];
    return net->isa->has_nan(input->data, count) ? refuse(net, BAD_VALUE, port->if_nan) : OK;
}

static int run_step(Net *net, int number) {
#ifdef NETC_PROFILE
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    TRY(steps[number](net));
    clock_gettime(CLOCK_MONOTONIC, &end);
    net->seconds[number] = (end.tv_sec - start.tv_sec) + 1e-9 * (end.tv_nsec - start.tv_nsec);
    return OK;
#else
    return steps[number](net);
#endif
}

static int forward(Net *net, const ${name}_tensor *inputs, ${name}_tensor *outputs) {
    if ((INPUTS > 0 && !inputs) || (OUTPUTS > 0 && !outputs)) return BAD_ARGUMENT;
    for (int i = 0; i < INPUTS; i++) TRY(accept_input(net, &inputs[i], &ports[i]));
    TRY(bind_sizes(net, inputs));
    for (int i = 0; i < INPUTS; i++) {
        TRY(accept_values(net, &inputs[i], &ports[i]));
        net->inputs[i] = inputs[i].data;
    }
    TRY(reserve_slots(net));
    for (int i = 0; i < STEPS; i++) TRY(run_step(net, i));
    return export_outputs(net, outputs);
}

int ${name}_run(${name}_net *made, const ${name}_tensor *inputs, ${name}_tensor *outputs) {
    if (!made) return BAD_ARGUMENT;
    made->net.complaint = NULL;
    int status = forward(&made->net, inputs, outputs);
    if (status && !made->net.complaint) made->net.complaint = ${name}_error(status);
    return status;
}

const char *${name}_error(int status) {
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
    default: return "unknown status";
    }
}

const char *${name}_last_error(const ${name}_net *made) {
    return made && made->net.complaint ? made->net.complaint : "";
}

const char *${name}_instruction_set(const ${name}_net *made) {
    return made ? made->net.isa->name : "";
}

#ifdef NETC_PROFILE
/* The time of each step of the last run. */
const double *${name}_step_seconds(const ${name}_net *made) { return made->net.seconds; }
#endif
