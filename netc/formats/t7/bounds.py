"""What netc refuses in a Torch7 file for its size alone."""

T7_NESTING = 10_000  # objects within objects; containers obey NESTING
T7_MODULES = 100_000  # runs of modules, where a shared module counts each time
T7_SPARE_VALUES = 1 << 26  # weights beyond one for each byte of the file
