/* Max pooling of bytes. */

#include "../bytes.h"
#include "rows.h"

#define SIMD_SOURCE "simd/max_pool_int8.h"
#include "../each_isa.h"

static void run_max_bytes_row(Isa isa, const Row *row) { DISPATCH(isa, max_bytes_row)(row); }

API const Kernel max_pool_int8 = {.plan = plan_rows, .run = run_rows, .row = run_max_bytes_row};
