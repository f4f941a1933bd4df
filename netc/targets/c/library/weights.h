/* Reads the weights, from a file or from memory: a header, the tensors in order, and a checksum.
   A caller that holds the tensors themselves gives a `Fetch`, and then there is nothing to check.
 */

#ifndef NETC_WEIGHTS_H
#define NETC_WEIGHTS_H

#include "block.h"

enum { HEADER_BYTES = 32 };

/* Writes the next tensor. */
typedef void Fetch(void *into);

typedef struct {
    Fetch *fetch;
    FILE *file;
    const unsigned char *memory;
    size_t left; /* of the memory */
    uint64_t sum, sum_of_sums;
} Reader;

API int read_header(Reader *reader, const char *expected);
API int read_block(Reader *reader, Block *block, int64_t bytes);
API int read_checksum(Reader *reader);

#endif
