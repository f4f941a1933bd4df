#include "weights.h"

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

API int read_header(Reader *reader, const char *expected) {
    if (reader->fetch) return OK;
    char found[HEADER_BYTES];
    TRY(read_bytes(reader, found, HEADER_BYTES));
    return memcmp(found, expected, HEADER_BYTES) ? FOREIGN : OK;
}

/* Each tensor is padded to a multiple of eight bytes. */
API int read_block(Reader *reader, Block *block, int64_t bytes) {
    TRY(reserve(block, bytes));
    if (reader->fetch) {
        reader->fetch(block->data);
        return OK;
    }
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

API int read_checksum(Reader *reader) {
    if (reader->fetch) return OK;
    uint64_t checksum;
    TRY(read_bytes(reader, &checksum, sizeof checksum));
    int has_more = reader->file ? fgetc(reader->file) != EOF : reader->left > 0;
    return has_more || checksum != reader->sum_of_sums ? DAMAGED : OK;
}
