/* What another kernel needs to run Winograd's smallest tile, F(2x2, 3x3). */

#ifndef NETC_WINOGRAD_H
#define NETC_WINOGRAD_H

#include "tiles.h"

/* Where `state->narrow` is set, the weights and the tiles are rounded after their transforms. */
API int pack_winograd(State *state, const void *matrix);
API void run_winograd_4_2(const Work *work, Int task, void *scratch);

#endif
