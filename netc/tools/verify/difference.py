"""How far one array lies from another."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from netc.ir import Array
from netc.ir.types import FLT_MAX, describe

TOLERANCES = {"float32": 1e-4, "float16": 2e-2, "bfloat16": 1e-1}
FLOAT32_TOLERANCE = TOLERANCES["float32"]


class Difference(NamedTuple):
    """The largest difference as a share of the largest expected magnitude, and where it is."""

    error: float
    detail: str = ""


def difference(found: Array, expected: Array) -> Difference:
    """A NaN or an infinity has to be met by its like, and does not count towards the magnitude."""
    if found.shape != expected.shape:
        shapes = describe(found.shape), describe(expected.shape)
        return Difference(math.inf, "the shape is {}, expected {}".format(*shapes))
    a, b = _saturated(found), _saturated(expected)
    with np.errstate(all="ignore"):
        gaps = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.abs(a - b))
    if not gaps.any():
        return Difference(0.0)
    worst = np.unravel_index(np.argmax(gaps), gaps.shape)  # a NaN wins
    magnitude = float(np.abs(b).max(initial=1e-12, where=np.isfinite(b)))
    error = float(gaps[worst]) / magnitude
    detail = f"[{', '.join(map(str, worst))}] is {a[worst]:.6g}, expected {b[worst]:.6g}"
    return Difference(math.inf if math.isnan(error) else error, detail)


def _saturated(array: Array) -> Array:
    """Caffe's empty pooling window gives -FLT_MAX, beside which any error would look small."""
    values = np.asarray(array, np.float32)
    return np.where(np.abs(values) >= FLT_MAX, np.copysign(np.float32(np.inf), values), values)
