#include "block.h"

#include "platform.h"

API int reserve(Block *block, int64_t bytes) {
    if (block->data && bytes <= block->bytes) return OK;
    release(block);
    if (bytes < 0 || bytes > PTRDIFF_MAX / 2 || bytes > INT64_C(1) << 39) return NO_MEMORY;
    if (!(block->data = allocate_aligned((size_t)bytes + SLACK))) return NO_MEMORY;
    memset((char *)block->data + bytes, 0, SLACK);
    block->bytes = bytes;
    return OK;
}

API void release(Block *block) {
    free_aligned(block->data);
    *block = (Block){0};
}
