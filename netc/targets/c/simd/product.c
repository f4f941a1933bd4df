/* The register tile: sums for a few pixels by a few vectors of filters. */

/* Each step of a tile also asks for a little of the next panel, which may be far from the cache. */
INLINE void multiply_tile(const Product *p, int rows, int vectors, Int pixel, int filter,
                          const float *weights, uintptr_t *ahead, Int pace) {
    vec sums[MOST_SUMS];
    const float *x[8];
    start_sums(sums, rows, vectors, &p->out, filter);
    UNROLLED for (int m = 0; m < rows; m++) {
        x[m] = p->x + p->rows[pixel + m];
        __asm__("" : "+r"(x[m])); /* or else the base is added again at each step */
    }
    const Int *tap = p->taps, *end = tap + p->depth;
    uintptr_t next = *ahead;
    do {
        vec w[4];
        UNROLLED for (int v = 0; v < vectors; v++) w[v] = load(weights + v * LANES);
        Int offset = *tap;
        UNROLLED for (int m = 0; m < rows; m++) {
            vec element = splat(x[m][offset]);
            UNROLLED for (int v = 0; v < vectors; v++)
                sums[m * vectors + v] = mul_add(element, w[v], sums[m * vectors + v]);
        }
        weights += vectors * LANES;
        if (vectors > 1) __builtin_prefetch((const void *)(next += pace), 0, 2);
    } while (++tap < end);
    *ahead = next;
    finish(sums, rows, vectors, &p->out, pixel, filter);
}

/* A last tile steps back over pixels that are done, and writes the same values again. */
INLINE void multiply_panel(const Product *p, int vectors, int filter, const float *weights) {
    const int whole = TILE_ROWS(vectors), half = (whole + 1) / 2;
    uintptr_t ahead = (uintptr_t)(weights + (Int)p->depth * vectors * LANES);
    Int count = p->count, pixel = 0;
    Int pace = ceil_div(vectors * LANES * sizeof(float), ceil_div(count, whole));
    for (; count >= whole && count - pixel > half; pixel += whole)
        multiply_tile(p, whole, vectors, least(pixel, count - whole), filter, weights, &ahead, pace);
    for (; count >= half && pixel < count; pixel += half)
        multiply_tile(p, half, vectors, least(pixel, count - half), filter, weights, &ahead, pace);
    for (; pixel < count; pixel++) multiply_tile(p, 1, vectors, pixel, filter, weights, &ahead, pace);
}

LEAF void multiply_1(const Product *p, int filter, const float *w) { multiply_panel(p, 1, filter, w); }
LEAF void multiply_2(const Product *p, int filter, const float *w) { multiply_panel(p, 2, filter, w); }
LEAF void multiply_3(const Product *p, int filter, const float *w) { multiply_panel(p, 3, filter, w); }
#if PANEL == 4
LEAF void multiply_4(const Product *p, int filter, const float *w) { multiply_panel(p, 4, filter, w); }
#endif

LEAF void multiply(const Product *p) {
    const float *weights = p->weights;
    for (int filter = p->first, vectors; filter < p->end; filter += vectors * LANES) {
        vectors = panel_vectors(filter, p->end, LANES, PANEL);
        if (vectors == 1) multiply_1(p, filter, weights);
        if (vectors == 2) multiply_2(p, filter, weights);
        if (vectors == 3) multiply_3(p, filter, weights);
#if PANEL == 4
        if (vectors == 4) multiply_4(p, filter, weights);
#endif
        weights += (Int)p->depth * vectors * LANES;
    }
}
