"""The one form in which folding sees BatchNorm, Scale, Bias and a linear Power."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from netc.ir import Array, Node, Op, Value, ops
from netc.ir.types import FLT_MAX

AFFINE_OPS = (ops.BatchNorm, ops.Scale, ops.Bias, ops.Power)


class Affine(NamedTuple):
    """x * gain + offset. Both are float64, and scalars unless they vary along `axis`."""

    gain: Array
    offset: Array
    axis: int | None = None

    @classmethod
    def of(cls, node: Node[Op]) -> Affine | None:
        """The node as an affine map, or None unless it is one with finite constants."""
        op, operands = node.op, node.inputs[1:]
        is_known = all(x.is_constant and x.rank < 2 for x in operands)
        if not isinstance(op, AFFINE_OPS) or not is_known:
            return None
        gain, offset = np.array(1.0), np.array(0.0)
        arrays = [x.array.astype(float) for x in operands]
        with np.errstate(all="ignore"):
            match op:
                case ops.Power(power=1):
                    gain, offset = gain * op.scale, offset + op.shift
                case ops.Scale():
                    gain, offset = (*arrays, offset)[:2]
                case ops.Bias():
                    (offset,) = arrays
                case ops.BatchNorm():
                    mean, variance, *learned = arrays
                    scale, bias = (*learned, offset)[:2] if learned else (gain, offset)
                    gain = scale / np.sqrt(variance + op.eps)
                    offset = bias - mean * gain
                case _:
                    return None
        axis = getattr(op, "axis", 1) if any(array.ndim for array in arrays) else None
        affine = cls(gain, offset, axis)
        return affine if affine.fits_float32 else None

    @property
    def fits_float32(self) -> bool:
        # An infinity or NaN in a folded weight would spread to outputs that Caffe keeps finite.
        return all((np.abs(array) <= FLT_MAX).all() for array in (self.gain, self.offset))

    def along(self, axis: int, extent: int) -> tuple[Array, Array] | None:
        """The gain and the offset for each position of `axis`, unless they vary along another."""
        if self.axis not in (None, axis):
            return None
        return np.broadcast_to(self.gain, extent), np.broadcast_to(self.offset, extent)

    def then(self, outer: Affine) -> Affine | None:
        if None not in (self.axis, outer.axis) and self.axis != outer.axis:
            return None
        axis = outer.axis if self.axis is None else self.axis
        both = Affine(self.gain * outer.gain, self.offset * outer.gain + outer.offset, axis)
        return both if both.fits_float32 else None

    def __call__(self, x: Value) -> Value:
        if self.axis is None:
            return ops.Power(1.0, float(self.gain), float(self.offset))(x)
        gain, offset = np.broadcast_arrays(self.gain, self.offset)
        return ops.Scale(self.axis)(x, gain, *([offset] if offset.any() else []))
