/* Blocks of memory that grow when a size does, and otherwise stay. */

enum {
    CACHE_LINE = 64,
    HUGE_PAGE = 2 << 20,
    /* Kernels load whole vectors, and ignore the lanes that lie past the end of a tensor. */
    SLACK = 512,
};

typedef struct {
    void *data;
    int64_t bytes;
} Block;

/* Makes room for `bytes`. What the block held is lost if it has to grow. */
static int reserve(Block *block, int64_t bytes) {
    if (block->data && bytes <= block->bytes) return OK;
    free(block->data);
    *block = (Block){0};
    if (bytes < 0 || bytes > PTRDIFF_MAX / 2 || bytes > INT64_C(1) << 39) return NO_MEMORY;
    Int alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : CACHE_LINE;
    if (posix_memalign(&block->data, alignment, bytes + SLACK)) return NO_MEMORY;
#ifdef MADV_HUGEPAGE
    if (alignment == HUGE_PAGE) madvise(block->data, bytes, MADV_HUGEPAGE);
#endif
    memset((char *)block->data + bytes, 0, SLACK);
    block->bytes = bytes;
    return OK;
}

HELPER int reserve_floats(Block *block, int64_t count) {
    return reserve(block, times(count, sizeof(float)));
}
