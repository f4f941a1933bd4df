/* Depthwise convolution. */

static void depthwise_rows(const Isa *isa, const Row *row) { isa->depthwise_row(row); }

static const Kernel depthwise = {.plan = plan_rows, .run = run_rows, .row = depthwise_rows};
