"""What run_caffe.py recorded from real Caffe 1.0."""

from pathlib import Path

import numpy as np

RECORDED = Path(__file__).with_name("recorded")
FAMILIES = sorted(path.stem for path in RECORDED.glob("*.prototxt"))


def recording(prototxt):
    """The inputs and the outputs, the latter named as netc names them."""
    found = {"in": {}, "out": {}}
    with np.load(prototxt.with_suffix(".npz")) as arrays:
        for key, array in arrays.items():
            side, name = key.split(":", 1)
            found[side][name + "_out" * (name in found["in"])] = array
    return found["in"], found["out"]
