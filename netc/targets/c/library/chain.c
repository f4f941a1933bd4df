#include "chain.h"

enum {
    MAX_LINKS = 32,
    TURN_BYTES = 48 << 10, /* the least that each thread writes in a turn */
};

typedef struct {
    Net *net;
    const Chain *chain;
    Turn turns[MAX_LINKS];
} Run;

typedef struct {
    Int image, row;
} Position;

/* Where a task begins. The rows of a deconvolution's bands are those of its phases. */
static Position position_of(const Turn *turn, Int task) {
    const Bands *bands = &turn->bands;
    Int row = task * bands->rows, height = turn->sizes.out_height;
    if (task == turn->tasks) return (Position){turn->sizes.batch, 0};
    if (!bands->count) return (Position){row / height, row % height};
    return (Position){task / bands->per_image * bands->images,
                      task % bands->per_image * bands->rows};
}

static Int pixel_at(Int image, Int row, Int height, Int width) {
    return (image * height + min(max(row, 0), height)) * width;
}

/* The first pixel that a task writes. */
static Int y_start(const Turn *turn, Int task) {
    Position at = position_of(turn, task);
    Int row = at.row * max(turn->layer->phases_h, 1) - turn->layer->crop_top;
    return pixel_at(at.image, row, turn->sizes.out_height, turn->sizes.out_width);
}

/* The first pixel of x that a task reads, or with `is_end` the end of those that are read before.
   The last row of an image counts as reading all the rest of it. */
static Int x_bound(const Link *link, const Turn *turn, Int task, int is_end) {
    const Layer *layer = turn->reader;
    Position at = position_of(turn, task);
    Int row = at.row - is_end, stride = max(layer->stride_h, 1);
    Int reach = (layer->kernel_h - 1) * layer->dilation_h + 1;
    Int top = row * stride - layer->pad_top;
    if (link->enlarges && !layer->phases_h) {
        reach = ceil_div(reach, stride);
        top = (row + layer->pad_top) / stride - reach + 1;
    }
    if (!at.row) top = reach = 0;
    const Sizes *sizes = &turn->reader_sizes;
    return pixel_at(at.image, top + is_end * reach, sizes->height, sizes->width);
}

/* The same for any tensor. For one that the link does not read, no pixel is within its bounds. */
static Int read_bound(const Link *link, const Turn *turn, int tensor, Int task, int is_end) {
    Int none = is_end ? 0 : PTRDIFF_MAX;
    Int as_x = link->x == tensor ? x_bound(link, turn, task, is_end) : none;
    Int as_operand = link->operands >> tensor & 1 ? y_start(turn, task) : none;
    return is_end ? max(as_x, as_operand) : min(as_x, as_operand);
}

static uint32_t tensors_read(const Link *link) {
    return link->operands | (link->x < 0 ? 0 : UINT32_C(1) << link->x);
}

typedef struct {
    char *to;
    const char *from;
    Int bytes;
} Copy;

static void copy_piece(const void *argument, Int task, int thread) {
    const Copy *copy = argument;
    Int start = task * TURN_BYTES;
    (void)thread;
    memcpy(copy->to + start, copy->from + start, min(copy->bytes - start, TURN_BYTES));
}

/* Makes room in a tensor's window for the pixels up to `end`, and drops those that are done with.
 */
static int slide_window(Run *run, int tensor, Int end) {
    Int low = end, high = 0;
    for (int i = tensor; i < run->chain->count; i++) {
        const Link *link = &run->chain->links[i];
        const Turn *turn = &run->turns[i];
        low = min(low, read_bound(link, turn, tensor, turn->first, 0));
        if (link->y != tensor) continue;
        low = min(low, y_start(turn, turn->first));
        high = max(high, y_start(turn, turn->first));
    }
    Turn *owner = &run->turns[tensor];
    Block *window = &run->net->slots[run->chain->links[tensor].window];
    Int bytes = owner->pixel_bytes, kept = (high - low) * bytes,
        dead = (low - owner->origin) * bytes;
    assert(dead >= 0);
    if (dead >= kept) {
        if (kept) {
            Copy copy = {window->data, element(window->data, dead, U8), kept};
            parallel_for(run->net->pool, copy_piece, &copy, ceil_div(kept, TURN_BYTES));
        }
        owner->origin = low;
    }
    int64_t needed = (int64_t)(max(end, high) - owner->origin) * bytes;
    if (window->data && needed <= window->bytes) return OK;
    Block larger = {0};
    TRY(reserve(&larger, needed + needed / 2));
    if (window->data) memcpy(larger.data, window->data, (high - owner->origin) * bytes);
    release(window);
    *window = larger;
    return OK;
}

/* Runs a link's step. Meanwhile the slot of each tensor with a window points to where its first
   pixel would be, if the window went back so far. */
static int take_turn(Run *run, int number) {
    Net *net = run->net;
    const Link *links = run->chain->links;
    uint32_t tensors = tensors_read(&links[number]) | UINT32_C(1) << links[number].y;
    void *wholes[MAX_LINKS];
    for (int i = 0; i <= number; i++) {
        if (!(tensors >> i & 1) || !links[i].window) continue;
        uintptr_t skipped = (uintptr_t)run->turns[i].origin * run->turns[i].pixel_bytes;
        wholes[i] = slot(net, links[i].slot);
        net->slots[links[i].slot].data = (void *)((uintptr_t)slot(net, links[i].window) - skipped);
    }
    net->turn = &run->turns[number];
    int status = run_step(net, run->chain->first_step + number);
    net->turn = NULL;
    for (int i = 0; i <= number; i++)
        if (tensors >> i & 1 && links[i].window) net->slots[links[i].slot].data = wholes[i];
    return status;
}

/* Runs a link's next tasks, and before them as few of the earlier links' as they need. */
static int advance(Run *run, int number) {
    const Link *links = run->chain->links, *link = &links[number];
    Turn *turn = &run->turns[number];
    turn->end = min(turn->first + turn->at_once, turn->tasks);
    for (int i = 0; i < number; i++) {
        Int needed = read_bound(link, turn, links[i].y, turn->end, 1);
        while (needed && y_start(&run->turns[i], run->turns[i].first) < needed)
            TRY(advance(run, i));
    }
    if (links[link->y].window) TRY(slide_window(run, link->y, y_start(turn, turn->end)));
    TRY(take_turn(run, number));
    turn->first = turn->end;
    return OK;
}

/* Of the links whose results no later one reads, the one that lags most. -1 once all are done. */
static int next_link(const Run *run) {
    int found = -1;
    double least = 1;
    uint32_t read = 0;
    for (int i = run->chain->count - 1; i >= 0; i--) {
        const Link *link = &run->chain->links[i];
        double done = (double)run->turns[i].first / (double)run->turns[i].tasks;
        if (!(read >> link->y & 1) && done < least) found = i, least = done;
        read |= tensors_read(link);
    }
    return found;
}

API void note_plan(Turn *turn, const State *state, const Call *call) {
    const Work *reader = call->source ? call->source : &(Work){.state = state, .call = call};
    *turn = (Turn){
        .tasks = state->tasks,
        .bands = state->bands,
        .layer = state->layer,
        .reader = reader->state->layer,
        .sizes = call->sizes,
        .reader_sizes = reader->call->sizes,
        .pixel_bytes = call->y_stride * size_of(state->layer->y_type),
    };
    int is_in_order = state->bands.rows && state->bands.parts <= 1;
    Int task_bytes = is_in_order ? y_start(turn, 1) * turn->pixel_bytes : 0;
    turn->at_once = task_bytes ? ceil_div(TURN_BYTES, task_bytes) * state->threads : turn->tasks;
}

API int run_chain(Net *net, const Chain *chain) {
    assert(chain->count <= MAX_LINKS);
    Run run;
    run.net = net;
    run.chain = chain;
    memset(run.turns, 0, chain->count * sizeof(Turn));
    int is_planned = 1; /* a layer with an empty result is not */
    for (int i = 0; i < chain->count; i++) {
        TRY(take_turn(&run, i));
        is_planned &= run.turns[i].tasks > 0;
    }
    if (is_planned)
        for (int number; (number = next_link(&run)) >= 0;) TRY(advance(&run, number));
    else
        for (int i = 0; i < chain->count; i++) TRY(run_step(net, chain->first_step + i));
    return OK;
}
