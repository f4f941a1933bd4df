/* Average pooling. */

static void average_pool_rows(const Isa *isa, const Row *row) { isa->average_row(row); }

static const Kernel average_pool = {.plan = plan_rows, .run = run_rows, .row = average_pool_rows};
