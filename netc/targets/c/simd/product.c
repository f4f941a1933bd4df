/* The register tile: sums for a few pixels by a few vectors of filters. */

INLINE void add_element(vec *sums, int rows, int vectors, const float *const *x, Int offset,
                        const float *weights) {
    vec w[4];
    UNROLLED for (int v = 0; v < vectors; v++) w[v] = load(weights + v * LANES);
    UNROLLED for (int m = 0; m < rows; m++) {
        vec element = splat(x[m][offset]);
        UNROLLED for (int v = 0; v < vectors; v++)
            sums[m * vectors + v] = mul_add(element, w[v], sums[m * vectors + v]);
    }
}

/* Each step of a tile also asks for a little of the next panel, which may be far from the cache. */
INLINE void multiply_tile(const Product *p, int rows, int vectors, Int pixel, int filter,
                          const float *weights, uintptr_t ahead, Int pace) {
    vec sums[MOST_SUMS];
    const float *x[8];
    start_sums(sums, rows, vectors, &p->out, filter);
    UNROLLED for (int m = 0; m < rows; m++) {
        x[m] = p->x + p->rows[pixel + m];
        __asm__("" : "+r"(x[m])); /* or else the base is added again at each step */
    }
    const Int *tap = p->taps, *end = tap + p->depth;
    if (UNR && rows > 1 && p->is_in_fours) {
        do {
            Int offset = *tap;
            UNROLLED for (int k = 0; k < 4; k++) {
                add_element(sums, rows, vectors, x, offset + k, weights + k * vectors * LANES);
                if (vectors > 1 && k % 2) __builtin_prefetch((const void *)(ahead += 2 * pace), 0, 2);
            }
            weights += 4 * vectors * LANES;
        } while ((tap += 4) < end);
    } else {
        do {
            add_element(sums, rows, vectors, x, *tap, weights);
            weights += vectors * LANES;
            if (vectors > 1) __builtin_prefetch((const void *)(ahead += pace), 0, 2);
        } while (++tap < end);
    }
    finish(sums, rows, vectors, &p->out, pixel, filter);
}

/* Tiles of three heights make up nearly any count. A last one that is too tall steps back over
   pixels that are done, and writes the same values again. */
INLINE void multiply_panel(const Product *p, int vectors, int filter, const float *weights, Int pixel, Int end) {
    const int tall = TILE_ROWS(vectors), low = tall - 2;
    uintptr_t ahead = (uintptr_t)(weights + (Int)p->depth * vectors * LANES);
    Int pace = (unsigned)(vectors * LANES * sizeof(float) * tall) / (unsigned)(end - pixel + tall - 1) + 1;
    Int stride = pace * p->depth;
    for (; end - pixel >= tall + low || end - pixel == tall; pixel += tall, ahead += stride)
        multiply_tile(p, tall, vectors, pixel, filter, weights, ahead, pace);
    for (; end >= low && pixel < end && end - pixel != tall - 1; pixel += low, ahead += stride)
        multiply_tile(p, low, vectors, least(pixel, end - low), filter, weights, ahead, pace);
    if (end - pixel == tall - 1)
        multiply_tile(p, tall - 1, vectors, pixel, filter, weights, ahead, pace);
    else
        for (; pixel < end; pixel++) multiply_tile(p, 1, vectors, pixel, filter, weights, ahead, pace);
}

LEAF void multiply_1(const Product *p, int filter, const float *w, Int pixel, Int end) { multiply_panel(p, 1, filter, w, pixel, end); }
LEAF void multiply_2(const Product *p, int filter, const float *w, Int pixel, Int end) { multiply_panel(p, 2, filter, w, pixel, end); }
LEAF void multiply_3(const Product *p, int filter, const float *w, Int pixel, Int end) { multiply_panel(p, 3, filter, w, pixel, end); }
#if PANEL == 4
LEAF void multiply_4(const Product *p, int filter, const float *w, Int pixel, Int end) { multiply_panel(p, 4, filter, w, pixel, end); }
#endif

/* Weights that fit the first-level cache take the pixels in short runs, and so in their order. */
LEAF void multiply(const Product *p) {
    Int run = (Int)p->depth * (p->end - p->first) <= SMALLW ? RUN : p->count;
    for (Int pixel = 0, end; pixel < p->count; pixel = end) {
        end = p->count - pixel < 2 * run ? p->count : pixel + run;
        const float *weights = p->weights;
        for (int filter = p->first, vectors; filter < p->end; filter += vectors * LANES) {
            vectors = panel_vectors(filter, p->end, LANES, PANEL);
            if (vectors == 1) multiply_1(p, filter, weights, pixel, end);
            if (vectors == 2) multiply_2(p, filter, weights, pixel, end);
            if (vectors == 3) multiply_3(p, filter, weights, pixel, end);
#if PANEL == 4
            if (vectors == 4) multiply_4(p, filter, weights, pixel, end);
#endif
            weights += (Int)p->depth * vectors * LANES;
        }
    }
}
