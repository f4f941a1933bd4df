/* Depthwise deconvolution, as nets use it to enlarge an image. */

static void spread_rows(const Isa *isa, const Row *row) { isa->spread_row(row); }

static const Kernel spread = {.plan = plan_rows, .run = run_rows, .row = spread_rows};
