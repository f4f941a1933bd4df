/* Max pooling. Padding never wins. */

static void max_pool_rows(const Isa *isa, const Row *row) { isa->max_row(row); }

static const Kernel max_pool = {.plan = plan_rows, .run = run_rows, .row = max_pool_rows};
