/* Softmax over the channels. The powers of many pixels are taken in one run, since a detector's
   two classes would not fill a vector. */

static void run_softmax(const Work *work, Int task, float *scratch) {
    Span span = span_of(work, task);
    int channels = span.end;
    for (Int i = 0; i < span.count; i++) {
        const float *x = span.x + i * span.x_stride;
        float largest = x[0];
        for (int c = 1; c < channels; c++) largest = x[c] > largest ? x[c] : largest;
        for (int c = 0; c < channels; c++) scratch[i * channels + c] = x[c] - largest;
    }
    work->state->isa->exponentials(scratch, span.count * channels);
    for (Int i = 0; i < span.count; i++) {
        const float *powers = scratch + i * channels;
        double sum = 0;
        for (int c = 0; c < channels; c++) sum += powers[c];
        for (int c = 0; c < channels; c++) span.y[i * span.y_stride + c] = powers[c] / (float)sum;
    }
    map_after(work, span.pixel, span.count, 0, channels);
}

static const Kernel softmax = {.plan = plan_pixels, .run = run_softmax};
