"""What netc refuses for its size alone. docs/limits.md states the same numbers."""

TEXT_BYTES = 64 << 20
NESTING = 64
RANK = 32
BLOB_ELEMENTS = 2**31 - 1
FILLER_BYTES = 4 << 30
WINDOW_CELLS = 10_000
UNROLLED_STEPS = 10_000
