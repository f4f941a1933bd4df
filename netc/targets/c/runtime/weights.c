/* Reads the weights, from a file or from memory: a header, the tensors in order, and a checksum. */

typedef struct {
    FILE *file;
    const unsigned char *memory;
    size_t left; /* of the memory */
    uint64_t sum, sum_of_sums;
} Reader;

static int read_bytes(Reader *reader, void *into, size_t bytes) {
    if (reader->file) {
        if (fread(into, 1, bytes, reader->file) == bytes) return OK;
        return ferror(reader->file) ? UNREADABLE : DAMAGED;
    }
    if (bytes > reader->left) return DAMAGED;
    memcpy(into, reader->memory, bytes);
    reader->memory += bytes;
    reader->left -= bytes;
    return OK;
}

static int read_header(Reader *reader, const char *expected, size_t bytes) {
    char found[64];
    TRY(read_bytes(reader, found, bytes));
    return memcmp(found, expected, bytes) ? FOREIGN : OK;
}

/* Each tensor is padded to a multiple of eight bytes. */
HELPER int read_block(Reader *reader, Block *block, int64_t bytes) {
    TRY(reserve(block, bytes));
    TRY(read_bytes(reader, block->data, bytes));
    uint64_t sum = 0;
    for (int64_t i = 0; i < bytes; i += 8) {
        uint64_t word;
        memcpy(&word, (const char *)block->data + i, 8);
        sum += word;
    }
    reader->sum_of_sums += reader->sum += sum;
    return OK;
}

static int read_checksum(Reader *reader) {
    uint64_t checksum;
    TRY(read_bytes(reader, &checksum, sizeof checksum));
    int has_more = reader->file ? fgetc(reader->file) != EOF : reader->left > 0;
    return has_more || checksum != reader->sum_of_sums ? DAMAGED : OK;
}
