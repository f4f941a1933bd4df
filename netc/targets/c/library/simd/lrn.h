/* x * (offset + alpha * the sum of the squares of `size` channels)^-beta. */

#ifndef ISA
#include "../kernels/lrn.c"
#else

#define to_minus_three_quarters SIMD(to_minus_three_quarters)

/* One step of Newton's method doubles the digits of the processor's estimate. */
INLINE vec to_minus_three_quarters(vec s) {
    s = vec_min(splat(FLT_MAX), s);
    vec root = rough_inverse_root(s), y = root * root * rough_inverse_root(root), fourth = s * y;
    return y * mul_add((fourth * fourth) * (fourth * y), splat(-0.25f), splat(1.25f));
}

/* The squares of all pixels are written first, with zeros between them. To load one that has just
   been stored, from a shifted address, would stall. */
LEAF void SIMD(normalise_pixels)(const State *state, const Span *given, float *scratch) {
    const Layer *layer = state->layer;
    Span s = *given;
    int size = layer->size, channels = s.end;
    Int gap = round_up(size, 16), stride = round_up(channels, 16) + gap;
    float *squares = scratch + gap;
    for (int c = 0; c < gap; c += LANES) store(scratch + c, splat(0));
    for (Int i = 0; i < s.count; i++) {
        const float *x = element(s.x, i * s.x_stride, F32);
        float *square = squares + i * stride;
        for (int c = 0; c < channels; c += LANES) store(square + c, load(x + c) * load(x + c));
        for (Int c = channels; c < stride; c += LANES)
            store(square + min(c, stride - LANES), splat(0));
    }
    vec alpha = splat(layer->alpha), offset = splat(layer->offset);
    float beta = layer->beta;
    const float *x = s.x;
    float *y = s.y;
    for (Int i = 0; i < s.count; i++, x += s.x_stride, y += s.y_stride)
        for (int c = 0; c < channels; c += LANES) {
            const float *window = squares + i * stride + c - size / 2;
            vec sum = load(window);
            if (size == 5)
                sum = (sum + load(window + 1)) + (load(window + 2) + load(window + 3)) +
                      load(window + 4);
            else
                for (int k = 1; k < size; k++) sum += load(window + k);
            vec base = mul_add(sum, alpha, offset);
            vec gain = beta == 0.75f ? to_minus_three_quarters(base)
                       : beta == 0   ? splat(1)
                                     : exponential(-beta * logarithm(base));
            store_some(y + c, load(x + c) * gain, s.writable - c);
        }
}

#endif
