/* Marks the nonzero channels of pixels, and multiplies those by a block of filters. */

#ifndef ISA
#include "../kernels/sparse.c"
#elif LANES >= 8 /* with narrower loads the direct kernel is faster */

#define add_channel SIMD(add_channel)
#define multiply_pixels SIMD(multiply_pixels)
#define multiply_slice SIMD(multiply_slice)

LEAF void SIMD(mask_nonzeros)(const Masks *given) {
    Masks m = *given;
    int whole = m.channels / SLICE * SLICE;
    for (Int pixel = 0; pixel < m.pixels; pixel++, m.x += m.stride) {
        uint64_t *mask = m.bits + pixel, bits;
        for (int first = 0; first < whole; first += SLICE, mask += m.pixels) {
            bits = 0;
            UNROLLED_FOR (int c = 0; c < SLICE; c += LANES)
                bits |= SIMD(nonzero_lanes)(load(m.x + first + c)) << c;
            *mask = bits;
        }
        if (whole == m.channels) continue;
        bits = 0;
        for (int c = 0; whole + c < m.channels; c += LANES)
            bits |= SIMD(nonzero_lanes)(load(m.x + whole + c)) << c;
        *mask = bits & ((UINT64_C(1) << (m.channels - whole)) - 1);
    }
}

/* Adds the lowest of `channels` to the sums of `rows` pixels, and gives the others. */
INLINE uint64_t add_channel(vec *sums, int rows, int vectors, const float *const *x,
                            const float *weights, uint64_t channels) {
    size_t channel = (size_t)__builtin_ctzll(channels);
    const float *row = weights + channel * (vectors * LANES);
    __asm__("" : "+r"(row)); /* an indexed address would split each multiply-add in two */
    vec elements[2];
    UNROLLED_FOR (int m = 0; m < rows; m++) elements[m] = splat(x[m][channel]);
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        vec w = load(row + v * LANES);
        if (rows > 1) IN_REGISTER(w);
        UNROLLED_FOR (int m = 0; m < rows; m++)
            sums[m * vectors + v] = mul_add(elements[m], w, sums[m * vectors + v]);
    }
    return channels & (channels - 1);
}

/* Loads bound these loops. Neighbours have most of their nonzeros in common, so a pair of them
   loads those weights once. */
INLINE void multiply_pixels(const SparseProduct *p, Slice s, int rows, int vectors, Int pixel) {
    vec sums[MAX_SUMS];
    float *kept = p->sums + pixel * (vectors * LANES);
    if (s.is_first) {
        start_sums(sums, rows, vectors, &p->out, p->filter);
    } else {
        EACH_SUM (i) sums[i] = load(kept + i * LANES);
    }
    Int one = p->rows[pixel], other = p->rows[pixel + rows - 1];
    const float *x[2] = {s.x + one * s.stride, s.x + other * s.stride};
    uint64_t both = s.masks[one] & s.masks[other];
    uint64_t first = s.masks[one] ^ both, second = s.masks[other] ^ both;
    while (both) both = add_channel(sums, rows, vectors, x, s.weights, both);
    if (rows == 2) {
        while (first && second) { /* by turns, since one pixel would wait for its own sums */
            first = add_channel(sums, 1, vectors, x, s.weights, first);
            second = add_channel(sums + vectors, 1, vectors, x + 1, s.weights, second);
        }
        while (first) first = add_channel(sums, 1, vectors, x, s.weights, first);
        while (second) second = add_channel(sums + vectors, 1, vectors, x + 1, s.weights, second);
    }
    if (s.is_last) {
        finish(sums, rows, vectors, &p->out, pixel, p->filter);
    } else {
        EACH_SUM (i) store(kept + i * LANES, sums[i]);
    }
}

/* For every pixel, while it asks for the weights that follow the `bytes` of this slice. */
INLINE void multiply_slice(const SparseProduct *p, Slice s, int vectors, Int bytes) {
    const int rows = vectors <= 4 ? 2 : 1; /* as the registers allow */
    Int lines = ceil_div(bytes / CACHE_LINE, p->count / p->run * ceil_div(p->run, rows));
    uintptr_t ahead = (uintptr_t)s.weights + bytes;
    for (Int start = 0; start < p->count; start += p->run)
        for (Int pixel = start, end = start + p->run; pixel < end; pixel += rows) {
            for (Int i = 0; i < lines; i++, ahead += CACHE_LINE)
                __builtin_prefetch((const void *)ahead, 0, 2);
            if (rows == 2 && pixel + 1 < end)
                multiply_pixels(p, s, 2, vectors, pixel);
            else
                multiply_pixels(p, s, 1, vectors, pixel);
        }
}

LEAF void SIMD(multiply_sparse)(const SparseProduct *p) {
    const Masks *masks = p->masks;
    Slice s = {.weights = p->weights, .stride = masks->stride};
    for (int tap = 0; tap < p->tap_count; tap++)
        for (int first = 0; first < masks->channels; first += SLICE) {
            Int floats = min(SLICE, masks->channels - first) * p->width;
            s.x = masks->x + p->taps[tap] * s.stride + first;
            s.masks = masks->bits + first / SLICE * masks->pixels + p->taps[tap];
            s.is_first = !tap && !first;
            s.is_last = tap == p->tap_count - 1 && first + SLICE >= masks->channels;
            if (p->width == FILTER_BLOCK)
                multiply_slice(p, s, FILTER_BLOCK / LANES, floats * sizeof(float));
            else
                multiply_slice(p, s, FILTER_BLOCK / LANES / 2, floats * sizeof(float));
            s.weights += floats;
        }
}

#endif
