/* Counts the allocations of model.c, and makes each of them fail in turn. */

#define _DEFAULT_SOURCE
#include <assert.h>
#include <errno.h>
#include <stdlib.h>

static int allocations, failing;

static int counted_memalign(void **block, size_t alignment, size_t bytes) {
    return ++allocations == failing ? ENOMEM : posix_memalign(block, alignment, bytes);
}

static void *counted_calloc(size_t count, size_t bytes) {
    return ++allocations == failing ? NULL : calloc(count, bytes);
}

#define posix_memalign counted_memalign
#define calloc counted_calloc
#include "model.c"

static int run(model_net *net, int64_t side) {
    static float pixels[3 * 40 * 40];
    model_tensor image = {pixels, 4, (int64_t[]){1, 3, side, side}}, outputs[model_output_count];
    return model_run(net, &image, outputs);
}

int main(void) {
    model_net *net;
    int status;
    do {
        allocations = 0, failing++;
        status = model_open(&net, "model.weights", 2);
        assert(status ? status == model_no_memory && !net : net != NULL);
        if (!status && (status = run(net, 20))) {
            assert(status == model_no_memory);
            assert(run(net, 20) == model_ok); /* the net is still whole */
        }
        if (status) model_close(net);
    } while (status);
    assert(failing > 10);

    failing = allocations = 0;
    assert(run(net, 20) == model_ok && allocations == 0);
    assert(run(net, 14) == model_ok);
    allocations = 0; /* nor does a size that it has seen before */
    assert(run(net, 20) == model_ok && run(net, 14) == model_ok && allocations == 0);
    assert(run(net, 40) == model_ok && allocations > 0);
    model_close(net);
}
