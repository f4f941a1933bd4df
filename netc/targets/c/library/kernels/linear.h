/* An inner product of few images, whose time is that of reading the weights.

   The weights file has a row of filters for each input. The rows of inputs that are zero are never
   read, and a run of rows serves all images while it is in the cache. */

#ifndef NETC_LINEAR_H
#define NETC_LINEAR_H

#include "../layer.h"

typedef void StoreSums(const Output *out, const void *sums, int width);

/* For narrow weights: word j of each run of 16 gets the filters j, j + 16 and so on. */
API int pack_linear(State *state, const void *matrix);
API int plan_linear(State *state, int threads);
API void run_inner_product(const Work *work, Int task, void *scratch, StoreSums *store_sums);

#endif
