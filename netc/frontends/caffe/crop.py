"""Where two blobs line up, which is how the HED and CRF-RNN forks choose Crop's offset."""

from __future__ import annotations

from fractions import Fraction

from netc.ir import Value, ops


def implied_offsets(x: Value, like: Value) -> list[int]:
    """Returns the row and column of `x` that lie over the first cell of `like`, if any do.

    The forks abort on an offset that is not whole, so a net that has one is not theirs.
    """
    offsets = []
    for axis in (0, 1):
        own, other = _position(x, axis), _position(like, axis)
        if own is None or other is None or own[0] != other[0] or own[1] > other[1]:
            return []
        if (offset := (other[1] - own[1]) / own[0]).denominator != 1:
            return []
        offsets.append(int(offset))
    return offsets


def _position(value: Value, axis: int) -> tuple[Fraction, Fraction] | None:
    """(step, origin), such that cell i lies over pixel `step * i + origin` of the net's input."""
    step, origin = Fraction(1), Fraction(0)
    while value.rank == 4 and value.node.inputs:
        op, inputs = value.node.op, value.node.inputs
        if isinstance(op, ops.Convolution | ops.Pool):
            reach = op.kernel if isinstance(op, ops.Pool) else op.reach(inputs[1].type)
            stride, centre = op.stride[axis], Fraction(reach[axis] - 1, 2) - op.pads[axis][0]
            if isinstance(op, ops.Deconv):
                step, origin = step / stride, (origin - centre) / stride
            else:
                step, origin = step * stride, origin * stride + centre
        elif isinstance(op, ops.Slice) and op.axis == axis + 2 and isinstance(op.start, int):
            origin += op.start
        elif value.shape[axis + 2 : axis + 3] != inputs[0].shape[axis + 2 : axis + 3]:
            return None
        value = inputs[0]
    return (step, origin) if value.produced_by(ops.Input) else None
