/* Depthwise deconvolution, as nets use it to enlarge an image. */

#include "../epilogue.h"
#include "rows.h"

/* The inputs that reach a result: from `last` back, with the taps from `tap` on in strides. */
typedef struct {
    Int last, tap;
} Reach;

#define SIMD_SOURCE "simd/depthwise_deconv.h"
#include "../each_isa.h"

static void run_depthwise_deconv_row(Isa isa, const Row *row) {
    DISPATCH(isa, depthwise_deconv_row)(row); }

API const Kernel depthwise_deconv = {
    .plan = plan_rows, .run = run_rows, .row = run_depthwise_deconv_row};
