/* Copies the rows that a band reads, once, with their padding and through the prologue. The loops
   after it then know no borders. */

#ifndef NETC_STAGING_H
#define NETC_STAGING_H

#include "bands.h"

/* The rows of the source that a band reads, for a band that may be the last and shorter. */
HELPER Int rows_read(const State *state, const Band *band) {
    const Layer *layer = state->layer;
    Int rows = round_up(band->rows, max(layer->tile, 1));
    return (rows - 1) * layer->stride_h + (layer->kernel_h - 1) * layer->dilation_h + 1;
}

/* Stages a band in `scratch`, unless it is read in place. Returns where its first window begins. */
API const void *stage(const Work *work, const Band *band, void *scratch);

#endif
