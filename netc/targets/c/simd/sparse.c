/* Lists the nonzero channels of pixels, and multiplies such lists by a panel of filters. */

/* Appends those of eight channels that `wanted` has and that are not zero. Gives the new length. */
INLINE uint32_t append_nonzeros(const Lists *to, uint32_t length, const float *x, int channel,
                                unsigned wanted) {
    __m256 values = _mm256_loadu_ps(x + channel);
    unsigned mask =
        wanted & _mm256_movemask_ps(_mm256_cmp_ps(values, _mm256_setzero_ps(), _CMP_NEQ_UQ));
    __m256i order = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)&to->set_bits[mask]));
    _mm256_storeu_ps(to->values + length, _mm256_permutevar8x32_ps(values, order));
    uint64_t positions = to->set_bits[mask] + channel * UINT64_C(0x0101010101010101);
    memcpy(to->positions + length, &positions, sizeof positions);
    return length + __builtin_popcount(mask);
}

LEAF void list_nonzeros(const Lists *given) {
    Lists lists = *given;
    uint32_t length = 0, *start = lists.starts;
    for (int first = 0; first < lists.channels; first += lists.slice) {
        int channels = (int)least(lists.slice, lists.channels - first);
        for (Int image = 0; image < lists.images; image++) {
            for (Int row = 0; row < lists.rows; row++) {
                const float *x =
                    lists.x + image * lists.strides.image + row * lists.strides.row + first;
                for (Int column = 0; column < lists.width; column++, x += lists.strides.column) {
                    *start++ = length;
                    int c = 0;
                    for (; c + 8 <= channels; c += 8)
                        length = append_nonzeros(&lists, length, x, c, 255);
                    if (c < channels)
                        length = append_nonzeros(&lists, length, x, c, (1u << (channels - c)) - 1);
                }
            }
            for (Int i = lists.rows * lists.width; i < lists.height * lists.width; i++)
                *start++ = length;
        }
    }
    *start = length;
}

INLINE void add_row(vec *sums, int vectors, vec element, const float *weights, size_t position) {
    const float *row = weights + position * (vectors * LANES);
    __asm__("" : "+r"(row)); /* an indexed address would split each multiply-add in two */
    UNROLLED for (int v = 0; v < vectors; v++)
        sums[v] = mul_add(element, load(row + v * LANES), sums[v]);
}

/* Loads bound this loop, so four values and their positions take one each. */
INLINE void add_list(vec *sums, int vectors, const float *weights, const float *values,
                     const uint8_t *positions, size_t i, size_t end) {
    for (; i + 4 <= end; i += 4) {
        vec elements[4];
        uint32_t four;
        splat_four(elements, values + i);
        memcpy(&four, positions + i, sizeof four);
        UNROLLED for (int j = 0; j < 4; j++)
            add_row(sums, vectors, elements[j], weights, four >> 8 * j & 255);
    }
    for (; i < end; i++) add_row(sums, vectors, splat(values[i]), weights, positions[i]);
}

/* Adds one slice of one tap to the sums of every pixel, and asks for the weights that follow. */
INLINE void multiply_slice(const SparseProduct *p, int vectors, const uint32_t *starts,
                           const float *weights, int channels, int is_first, int is_last) {
    const float *values = p->lists->values;
    const uint8_t *positions = p->lists->positions;
    Int bytes = channels * vectors * LANES * sizeof(float);
    Int lines = ceil_div(bytes / CACHE_LINE, p->count);
    uintptr_t ahead = (uintptr_t)weights + bytes;
    float *kept = p->sums;
    for (Int pixel = 0; pixel < p->count; pixel++, kept += vectors * LANES) {
        vec sums[SPARSE_VECTORS];
        if (is_first) {
            start_sums(sums, 1, vectors, &p->out, p->filter);
        } else {
            UNROLLED for (int v = 0; v < vectors; v++) sums[v] = load(kept + v * LANES);
        }
        for (Int i = 0; i < lines; i++, ahead += CACHE_LINE)
            __builtin_prefetch((const void *)ahead, 0, 2);
        const uint32_t *start = starts + p->rows[pixel];
        add_list(sums, vectors, weights, values, positions, start[0], start[1]);
        if (is_last) {
            finish(sums, 1, vectors, &p->out, pixel, p->filter);
        } else {
            UNROLLED for (int v = 0; v < vectors; v++) store(kept + v * LANES, sums[v]);
        }
    }
}

LEAF void multiply_sparse(const SparseProduct *p) {
    const Lists *lists = p->lists;
    const float *weights = p->weights;
    Int pixels = lists->images * lists->height * lists->width;
    for (int tap = 0; tap < p->tap_count; tap++) {
        const uint32_t *starts = lists->starts + p->taps[tap];
        for (int first = 0; first < lists->channels; first += lists->slice, starts += pixels) {
            int channels = (int)least(lists->slice, lists->channels - first);
            int is_first = !tap && !first;
            int is_last = tap == p->tap_count - 1 && first + channels == lists->channels;
            if (p->vectors == SPARSE_VECTORS)
                multiply_slice(p, SPARSE_VECTORS, starts, weights, channels, is_first, is_last);
            else
                multiply_slice(p, SPARSE_VECTORS / 2, starts, weights, channels, is_first, is_last);
            weights += channels * p->vectors * LANES;
        }
    }
}
