/* Max pooling, in which padding never wins, and average pooling. */

#include "../vectors.h"
#include "rows.h"

#define SIMD_SOURCE "simd/pool.h"
#include "../each_isa.h"

static void run_max_row(Isa isa, const Row *row) { DISPATCH(isa, max_row)(row); }

API const Kernel max_pool = {.plan = plan_rows, .run = run_rows, .row = run_max_row};

static void run_average_row(Isa isa, const Row *row) { DISPATCH(isa, average_row)(row); }

API const Kernel average_pool = {.plan = plan_rows, .run = run_rows, .row = run_average_row};
