"""What netc refuses for its size alone. docs/limits.md states the same numbers."""

TEXT_BYTES = 64 << 20
CFG_BYTES = 1 << 20
NESTING = 64
RANK = 32
BLOB_ELEMENTS = 2**31 - 1
FILLER_BYTES = 4 << 30
WINDOW_CELLS = 10_000
UNROLLED_STEPS = 10_000
T7_NESTING = 10_000  # objects within objects in a Torch7 file; containers obey NESTING
T7_MODULES = 100_000  # runs of modules in a Torch7 network, where a shared module counts each time
T7_SPARE_VALUES = 1 << 26  # weights of a Torch7 network beyond one for each byte of its file
EMBEDDED_BYTES = 64 << 20  # of weights within C source
IMAGE_PIXELS = 1 << 30
