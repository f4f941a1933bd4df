/* Aligned blocks of memory that grow when a size does, and otherwise stay. */

#ifndef NETC_BLOCK_H
#define NETC_BLOCK_H

#include "base.h"

/* The bytes after each block. Kernels load whole vectors, and ignore the lanes past a tensor. */
enum { SLACK = 512 };

typedef struct {
    void *data;
    int64_t bytes;
} Block;

/* Makes room for `bytes`. What the block held is lost if it has to grow. */
API int reserve(Block *block, int64_t bytes);
API void release(Block *block);

HELPER int reserve_floats(Block *block, int64_t count) {
    return reserve(block, times(count, sizeof(float)));
}

#endif
