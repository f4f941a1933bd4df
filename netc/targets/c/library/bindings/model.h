/* What a model's own code is compiled against. It ends in EXPORT_MODEL. */

#ifndef NETC_MODEL_H
#define NETC_MODEL_H

#include "../chain.h"
#include "export.h"

#define EXPORT_MODEL \
    EXPORT const Model *exported_model(void) { return &model; }

#endif
