/* drive THREADS: runs model.c on each set of inputs on standard input, and writes the outputs.

   A tensor is its rank and its shape as int64_t, and then its floats. */

#include <stdio.h>
#include <stdlib.h>

#include "model.h"

#ifndef WEIGHTS
#define WEIGHTS "model.weights"
#endif

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
__attribute__((constructor)) static void use_binary_streams(void) {
    _setmode(0, _O_BINARY);
    _setmode(1, _O_BINARY);
}
#endif

static size_t count_of(const model_tensor *tensor) {
    size_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++) count *= tensor->shape[axis];
    return count;
}

/* Each input has a block of exactly its size, so that the sanitizer sees a read past its end. */
static int read_tensor(model_tensor *tensor, int64_t *shape) {
    int64_t rank;
    if (fread(&rank, sizeof rank, 1, stdin) != 1) return 0;
    if (fread(shape, sizeof *shape, rank, stdin) != (size_t)rank) return 0;
    *tensor = (model_tensor){NULL, (int)rank, shape};
    float *data = malloc(count_of(tensor) * sizeof(float));
    tensor->data = data;
    return fread(data, sizeof(float), count_of(tensor), stdin) == count_of(tensor);
}

static void write_tensor(const model_tensor *tensor) {
    fwrite(&(int64_t){tensor->rank}, sizeof(int64_t), 1, stdout);
    fwrite(tensor->shape, sizeof(int64_t), tensor->rank, stdout);
    fwrite(tensor->data, sizeof(float), count_of(tensor), stdout);
}

int main(int count, char **words) {
    model_net *net;
    model_tensor inputs[model_input_count], outputs[model_output_count];
    int64_t shapes[model_input_count][32];
    int status = count == 2 ? model_open(&net, WEIGHTS, atoi(words[1])) : -1;
    if (status) return status;
    fputs(model_instruction_set(net), stderr);
    while (!status && read_tensor(inputs, shapes[0])) {
        for (int i = 1; i < model_input_count; i++) read_tensor(inputs + i, shapes[i]);
        status = model_run(net, inputs, outputs);
        fputs(model_last_error(net), stderr);
        for (int i = 0; i < model_input_count; i++) free((void *)inputs[i].data);
        for (int i = 0; i < model_output_count && !status; i++) write_tensor(outputs + i);
    }
    model_close(net);
    return status;
}
