/* Softmax over the channels. The powers of many pixels are taken in one run, since a detector's
   two classes would not fill a vector. */

#include "../vector_math.h"
#include "pixels.h"

#define SIMD_SOURCE "simd/softmax.h"
#include "../each_isa.h"

static void softmax_pixels(const State *state, const Span *given, float *powers) {
    Span span = *given;
    int channels = span.end;
    float *y = span.y;
    for (Int i = 0; i < span.count; i++) {
        const float *x = element(span.x, i * span.x_stride, F32);
        float largest = x[0];
        for (int c = 1; c < channels; c++) largest = x[c] > largest ? x[c] : largest;
        for (int c = 0; c < channels; c++) powers[i * channels + c] = x[c] - largest;
    }
    DISPATCH(state->isa, exponentials)(powers, span.count * channels);
    for (Int i = 0; i < span.count; i++, powers += channels) {
        double sum = 0;
        for (int c = 0; c < channels; c++) sum += powers[c];
        for (int c = 0; c < channels; c++) y[i * span.y_stride + c] = powers[c] / (float)sum;
    }
}

static void run_softmax(const Work *work, Int task, void *scratch) {
    run_pixels(work, task, scratch, softmax_pixels);
}

API const Kernel softmax = {.plan = plan_pixels, .run = run_softmax};
