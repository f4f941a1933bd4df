/* The driver of the layers that take each pixel by itself. All pixels count as one column. */

#ifndef NETC_PIXELS_H
#define NETC_PIXELS_H

#include "../layer.h"

API int plan_pixels(State *state, int threads);

/* The pixels of a task. */
API Span span_of(const Work *work, Int task);

typedef void PixelFunction(const State *state, const Span *span, float *scratch);

/* Runs `function` on the pixels of a task, between the prologue and the epilogue. */
API void run_pixels(const Work *work, Int task, float *scratch, PixelFunction *function);

#endif
