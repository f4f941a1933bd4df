/* Runs neighbouring layers in turns, a few tasks at a time, so that what one writes is still in the
   cache when the next reads it.

   The layers keep their plans and their tasks, so no bit of the result changes. The images of a
   batch count as one tall image, and so large frames and large batches are the same case. A tensor
   that only the chain uses has no more memory than a window on its pixels, which slides along. */

#ifndef NETC_CHAIN_H
#define NETC_CHAIN_H

#include "net.h"

/* A step of a chain. A tensor goes by the number of the first link that writes to its memory. */
struct Link {
    int y, x;          /* x is -1 where it comes from outside the chain */
    uint32_t operands; /* a bit for each tensor that it reads at the pixels of its result */
    int slot, window;  /* of y. Without a slot for a window, it is kept whole */
    int enlarges;      /* it is a deconvolution */
};

/* A link in the course of a run. `run_layer` takes the tasks from `first` up to `end`. */
struct Turn {
    Int first, end, tasks, at_once;
    Bands bands;
    const Layer *layer, *reader; /* the second reads x, and is the first or else its source */
    Sizes sizes, reader_sizes;
    Int pixel_bytes, origin; /* of y, and the pixel with which its window begins */
};

API int run_chain(Net *net, const Chain *chain);

/* Notes how a layer has been planned, in the turn that comes before its tasks. */
API void note_plan(Turn *turn, const State *state, const Call *call);

#endif
