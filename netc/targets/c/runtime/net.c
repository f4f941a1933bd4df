/* A net's memory, and what its steps call. */

/* An input, with what to say if it is refused. */
typedef struct {
    int rank;
    const char *if_misshapen, *if_nan;
} Port;

typedef struct {
    Symbols symbols;
    const float *inputs[INPUTS + 1];
    Block slots[SLOTS + 1], stored[STORED + 1], scratch;
    State states[LAYERS + 1];
    int64_t shapes[OUTPUT_AXES + 1];
    Team team;
    const Isa *isa;
    const char *complaint;
    double seconds[STEPS + 1];
} Net;

HELPER void *slot(const Net *net, int number) { return net->slots[number].data; }
HELPER const void *stored(const Net *net, int number) { return net->stored[number].data; }

HELPER int refuse(Net *net, int status, const char *complaint) {
    net->complaint = complaint;
    return status;
}

/* Subnormal numbers slow some processors down a hundredfold, and mean nothing in a long sum. */
#if defined __x86_64__
HELPER uint64_t float_mode(void) { return __builtin_ia32_stmxcsr(); }
HELPER void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }
enum { FLUSH_TO_ZERO = 0x8040 };
#else
HELPER uint64_t float_mode(void) { return 0; }
HELPER void set_float_mode(uint64_t mode) { (void)mode; }
enum { FLUSH_TO_ZERO = 0 };
#endif

HELPER void run_task(const void *argument, Int task, int thread) {
    const Work *work = argument;
    const Layer *layer = work->state->layer;
    uint64_t mode = float_mode();
    if (layer->weight_bytes) set_float_mode(mode | FLUSH_TO_ZERO);
    layer->kernel->run(work, task, work->scratch + thread * work->scratch_stride);
    set_float_mode(mode);
}

static __attribute__((unused, noinline)) int run_layer(Net *net, int number, const Call *call) {
    State *state = &net->states[number];
    const Sizes *sizes = &call->sizes;
    int threads = state->layer->is_serial ? 1 : net->team.size;
    if (!sizes->batch || !sizes->out_height || !sizes->out_width) return OK;
    if (memcmp(&state->sizes, sizes, sizeof *sizes)) {
        state->sizes = *sizes;
        int status = state->layer->kernel->plan(state, threads);
        if (status) state->sizes.batch = 0;
        TRY(status);
    }
    Int stride = round_up(state->scratch + SLACK, 1024);
    TRY(reserve_floats(&net->scratch, times(stride, threads)));
    Work work = {state, call, net->scratch.data, stride};
    if (threads > 1)
        share(&net->team, run_task, &work, state->tasks);
    else
        for (Int task = 0; task < state->tasks; task++) run_task(&work, task, 0);
    return OK;
}
