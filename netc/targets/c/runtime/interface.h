#ifndef ${name}_included
#define ${name}_included

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One thread at a time may use a net. Separate nets share nothing. */
typedef struct ${name}_net ${name}_net;

/* Floats in Caffe's layout, the last axis fastest. */
typedef struct {
    const float *data;
    int rank;
    const int64_t *shape;
} ${name}_tensor;

/* What `open` and `run` return. */
enum {
    ${name}_ok,
    ${name}_bad_argument,
    ${name}_no_memory,
    ${name}_no_threads,
    ${name}_unreadable_weights,
    ${name}_damaged_weights,
    ${name}_foreign_weights,
    ${name}_bad_shape,
    ${name}_bad_value
};

enum { ${name}_input_count = ${inputs}, ${name}_output_count = ${outputs} };

/* The names of the blobs in order, and then NULL. */
extern const char *const ${name}_input_names[];
extern const char *const ${name}_output_names[];

/* `threads` counts the caller's own, and 0 means one for each processor. A NULL path stands for
   weights that are embedded. On failure, `*net` is NULL. */
int ${name}_open(${name}_net **net, const char *weights_path, int threads);

/* The same from the bytes of the weights file, which are not needed afterwards. */
int ${name}_open_memory(${name}_net **net, const void *weights, size_t bytes, int threads);

/* Fills `outputs` with pointers that hold until the next call on this net. */
int ${name}_run(${name}_net *net, const ${name}_tensor *inputs, ${name}_tensor *outputs);

void ${name}_close(${name}_net *net);

/* What a status means. */
const char *${name}_error(int status);

/* Why the last run failed, with the name of the input or the layer. Empty if it did not. */
const char *${name}_last_error(const ${name}_net *net);

/* The instruction set that the net uses: "avx512", "avx2", "neon" or "portable". */
const char *${name}_instruction_set(const ${name}_net *net);

#ifdef __cplusplus
}
#endif

#endif
