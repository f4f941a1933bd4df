"""How far one array lies from another, and how far it may."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from netc.ir import Array
from netc.ir.types import FLT_MAX, describe
from netc.passes.quantize import MAX_ERROR

TOLERANCES = {"float32": 1e-4, "float16": 2e-2, "bfloat16": 1e-1, "int8": 3 * MAX_ERROR}
_WIDEST_TIE = 0.05  # of the largest score; no `--tolerance` makes a wider gap a tie


class Difference(NamedTuple):
    """A relative error, and the element that is furthest off."""

    error: float
    detail: str = ""


class Tolerance(NamedTuple):
    """The largest error that is allowed to a build that computes in `precision`."""

    limit: float
    precision: str = "float32"

    @classmethod
    def of(cls, precision: str, limit: float | None = None) -> Tolerance:
        return cls(limit or TOLERANCES[precision], precision)

    @property
    def is_narrow(self) -> bool:
        return self.precision != "float32"

    @property
    def rounding(self) -> float:
        """The relative error that a narrow type leaves in a blob after some layers."""
        return min(self.limit, TOLERANCES[self.precision]) / 10 if self.is_narrow else 0

    @property
    def geometry(self) -> float:
        """The limit for prior boxes and the decoding of boxes, which stay in float32."""
        return (TOLERANCES["float16"] if self.precision == "int8" else self.limit) / 10

    @property
    def tie(self) -> float:
        return tie_margin(self.limit)

    def allowance(self, expected: Array) -> float:
        """The limit in the units of `expected`."""
        return self.limit * _magnitude(expected)


def tie_margin(limit: float) -> float:
    """How close two scores must be to tie: twice the limit, as each may be off by it."""
    return min(2 * limit, _WIDEST_TIE)


def difference(found: Array, expected: Array, scale: Array | None = None) -> Difference:
    """The largest difference as a share of `scale`, or else of the largest expected magnitude."""
    if found.shape != expected.shape:
        shapes = describe(found.shape), describe(expected.shape)
        return Difference(math.inf, "the shape is {}, expected {}".format(*shapes))
    gaps = distances(found, expected)
    if not gaps.any():
        return Difference(0.0)
    worst = np.unravel_index(np.argmax(gaps if scale is None else gaps / scale), gaps.shape)
    error = float(gaps[worst]) / (_magnitude(expected) if scale is None else float(scale[worst]))
    a, b = float(found[worst]), float(expected[worst])
    return Difference(error, f"[{', '.join(map(str, worst))}] is {a:.6g}, expected {b:.6g}")


def distances(found: Array, expected: Array) -> Array:
    """The absolute differences. One is infinite where only one side is NaN or infinite."""
    a, b = np.asarray(found, np.float32), np.asarray(expected, np.float32)
    with np.errstate(all="ignore"):
        gaps = np.asarray(np.abs(a - b))
        if gaps.max(initial=0) < FLT_MAX / 2:
            return gaps
        a, b = _saturated(a), _saturated(b)
        gaps = np.nan_to_num(np.abs(a - b), nan=math.inf, posinf=math.inf)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, gaps)


def squares(found: Array, expected: Array) -> Array:
    """The sum of the squared differences, and that of the squares of the finite expected values."""
    if found.shape != expected.shape:
        return np.array([math.inf, 0])
    gaps = distances(found, expected).astype(np.float64).ravel()
    values = expected[np.abs(expected) < FLT_MAX].astype(np.float64)
    return np.array([gaps @ gaps, values @ values])


def _magnitude(array: Array) -> float:
    sizes = np.abs(np.asarray(array, np.float32))
    if (largest := sizes.max(initial=1e-12)) < FLT_MAX:
        return float(largest)
    return float(sizes.max(initial=1e-12, where=sizes < FLT_MAX))


def _saturated(array: Array) -> Array:
    """Takes FLT_MAX for infinity: Caffe's empty pooling window gives it, and 16 bits cannot."""
    return np.where(np.abs(array) >= FLT_MAX, np.copysign(np.float32(np.inf), array), array)
