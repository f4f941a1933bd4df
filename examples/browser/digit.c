/* What the page calls. It draws into `pixels`, as a canvas has them. */

#include "lenet.h"

#define EXPORT(name) __attribute__((export_name(#name))) name

enum { SIDE = 280 };

static uint8_t pixels[SIDE * SIDE * 4];
static lenet_net *net;

uint8_t *EXPORT(canvas)(void) { return pixels; }

/* The probability of each of the ten digits, or NULL. */
const float *EXPORT(classify)(void) {
    lenet_frame frame = {pixels, SIDE, SIDE, SIDE * 4, lenet_rgba};
    lenet_tensor image, prob;
    if (!net && lenet_open(&net, NULL, 1)) return NULL;
    if (lenet_prepare(net, 0, &frame, 1, 0, 0, &image)) return NULL;
    return lenet_run(net, &image, &prob) ? NULL : prob.data;
}
