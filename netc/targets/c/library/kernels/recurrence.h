/* The time steps of an LSTM or an RNN. Each is a layer's matrix product, and then the cell. */

#ifndef NETC_RECURRENCE_H
#define NETC_RECURRENCE_H

#include "../net.h"

/* All are dense, except `driven`. `gates` is the width of the product: 4 * hidden in an LSTM. */
typedef struct {
    Int steps, batch;
    const float *driven; /* [steps, batch, gates]: what the inputs add to the product */
    Int step_stride, row_stride;
    const float *cont; /* [steps, batch]: multiplies the states before each step */
    float *y;          /* [steps, batch, hidden] */
    float *h, *c;      /* [batch, hidden]: the first states, then the last. An RNN's `c` is NULL */
    float *sums;       /* [batch, gates]: scratch */
} Recurrence;

/* `product` is the number of the layer that multiplies `h` by the hidden weights. */
API int run_recurrence(Net *net, int product, const Recurrence *recurrence);

#endif
