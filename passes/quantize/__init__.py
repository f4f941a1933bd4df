"""Post-training quantisation to 8 bits: one pass, `quantize`, and the steps of its calibration."""

MAX_ERROR = 0.05  # the default relative L2 distance of each output from float32
SUFFIX = ".calibration"  # of a saved one
