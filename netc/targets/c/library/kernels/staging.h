/* Copies the rows that a band reads, once, with their padding and through the prologue. The loops
   after it then know no borders. */

#ifndef NETC_STAGING_H
#define NETC_STAGING_H

#include "bands.h"

/* Stages a band in `scratch`, unless it is read in place. Returns where its first window begins. */
API const void *stage(const Work *work, const Band *band, void *scratch);

#endif
