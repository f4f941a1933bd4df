/* frames THREADS: prepares input 0 of model.c for each request on standard input.

   A request is `count`, `width` and `height`, and for each frame its width, height, stride and
   format, all as int64_t, and its bytes. The answer is a status, and the tensor or the complaint. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

static int64_t number(void) {
    int64_t value;
    return fread(&value, sizeof value, 1, stdin) ? value : INT64_MIN;
}

/* The block has exactly the frame's size, so that the sanitizer sees a read past either end. */
static void *read_frame(model_frame *frame) {
    frame->width = (int)number();
    frame->height = (int)number();
    frame->stride = (ptrdiff_t)number();
    frame->format = (int)number();
    size_t bytes = (size_t)number();
    uint8_t *block = bytes ? malloc(bytes) : NULL;
    if (bytes && !fread(block, bytes, 1, stdin)) abort();
    frame->pixels = frame->stride < 0 ? block - (frame->height - 1) * frame->stride : block;
    return block;
}

int main(int words, char **word) {
    model_net *net;
    if (words != 2 || model_open(&net, "model.weights", atoi(word[1]))) return 1;
    fputs(model_instruction_set(net), stderr);
    for (int64_t count; (count = number()) != INT64_MIN;) {
        int width = (int)number(), height = (int)number();
        model_frame frames[8] = {0};
        void *blocks[8] = {0};
        for (int i = 0; i < count; i++) blocks[i] = read_frame(frames + i);
        model_tensor x;
        int status = model_prepare(net, 0, frames, (int)count, width, height, &x);
        printf("%d %s\n", status, model_last_error(net));
        if (!status) {
            size_t size = x.shape[0] * x.shape[1] * x.shape[2] * x.shape[3];
            fwrite(x.shape, sizeof *x.shape, 4, stdout);
            fwrite(x.data, model_input_is_uint8[0] ? 1 : sizeof(float), size, stdout);
        }
        for (int i = 0; i < count; i++) free(blocks[i]);
    }
    model_close(net);
}
