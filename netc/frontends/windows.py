"""Deconvolution, padding and shuffling that more than one front end has."""

from __future__ import annotations

from netc.ir import Dim, DType, Ints, ShapeError, Value, ops
from netc.ir.dims import differ, falls_short
from netc.ir.ops.windows import Pads


def adjusted_deconvolution(
    x: Value, weight: Value, *bias: Value, stride: Ints, pads: Pads, extra: Ints, groups: int
) -> Value:
    """A deconvolution whose output has `extra` more cells at the end of each axis.

    `extra` gives back what the pad at the end trims, then adds cells that hold only the bias.
    """
    trims = [(before, after - cells) for (before, after), cells in zip(pads, extra, strict=True)]
    deconv = ops.Deconv(stride, tuple((a, max(b, 0)) for a, b in trims), (1, 1), groups)
    if all(after >= 0 for _, after in trims):
        return deconv(x, weight, *bias)
    y = ops.Pad(tuple((0, max(-after, 0)) for _, after in trims))(deconv(x, weight))
    return ops.Bias(1)(y, *bias) if bias else y


def reorganised(x: Value, stride: int) -> Value:
    """Darknet's reorg. It is no space-to-depth, since it reads the map as fewer, larger planes."""
    batch, channels, height, width = x.shape
    planes = divided(channels, stride**2, "the number of channels")
    rows, columns = divided(height, stride, "the height"), divided(width, stride, "the width")
    cells = x.reshape(batch, planes, height, stride, width, stride).transpose(0, 3, 5, 1, 2, 4)
    return cells.reshape(batch, channels * stride**2, rows, columns)


def divided(size: Dim, divisor: int, what: str) -> Dim:
    """The quotient of a division that must leave no remainder."""
    if differ(size // divisor * divisor, size):
        raise ShapeError(f"{what} must be a multiple of {divisor}, but is {size}")
    return size // divisor


def pad_with_own_cells(x: Value, pads: Pads, *, reflects: bool) -> Value:
    """Pads the last axes with their edge, or with their mirror image. A negative pad crops."""
    for axis, pad in enumerate(pads, x.rank - len(pads)):
        if any(pad):
            x = ops.Take(axis)(x, _sources(x, axis, pad, reflects).cast(DType.INT64))
    return x


def _sources(x: Value, axis: int, pad: tuple[int, int], reflects: bool) -> Value:
    """For each position of the padded axis, the position of `x` that it repeats."""
    extent = x.shape[axis]
    if falls_short(extent + sum(pad), 1):
        raise ShapeError(f"the pads leave nothing of an extent of {extent}")
    position, last = x.graph.arange(extent + sum(pad)) - pad[0], x.graph.constant(extent - 1)
    if not reflects:
        return ops.Min()(ops.Max()(position, 0), last)
    if falls_short(extent, max(pad) + 1):
        raise ShapeError(f"an extent of {extent} is too small to reflect {max(pad)} cells")
    return last - ops.Abs()(last - ops.Abs()(position))
