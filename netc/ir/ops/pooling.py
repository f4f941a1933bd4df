"""Pooling, with Caffe's rounding and Caffe's divisor."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Self

import numpy as np

from netc.ir.dims import Dim, Shape, ceil_div, falls_short, product
from netc.ir.op import Op, Trait
from netc.ir.ops.elementwise import Max, Min, Where
from netc.ir.ops.indexing import Scatter, Take, TopK
from netc.ir.ops.reduction import ReduceMax, ReduceMean
from netc.ir.ops.shape import Concat, Expand, Pad
from netc.ir.ops.windows import Pads, positions, unfold
from netc.ir.types import FLT_MAX, Array, DType, Ints, ShapeError, Tensor, common, expect_rank

if TYPE_CHECKING:
    from netc.ir.graph import Value


@dataclass(frozen=True)
class Pool(Op):
    """Windows over `x` [N, C, *D]. With `ceil`, the last may hang over the padded end.

    Only the plain form, with no pads and no `ceil`, is primitive. The others decompose into it,
    so a target spells just the geometries that its runtime gets right.
    """

    kernel: Ints
    stride: Ints
    pads: Pads
    ceil: bool = False

    @property
    def is_padded(self) -> bool:
        return any(map(any, self.pads))

    @property
    def skips_pads(self) -> bool:
        """Whether there is padding that a divisor leaves out."""
        return False

    @property
    def plain(self) -> Self:
        return replace(self, pads=((0, 0),) * len(self.pads), ceil=False)

    def overhang(self, shape: Shape) -> Ints:
        """The cells to add after each padded axis so that rounding down gives this op's size.

        It is the least that serves a fixed extent, and serves every value of a symbolic one.
        """
        cells = []
        for extent, size, stride, pad in zip(
            shape[2:], self.kernel, self.stride, self.pads, strict=True
        ):
            room = stride - 1 if self.ceil else 0
            if self.is_padded:
                # Caffe drops a last window that starts in the padding, but checks that, on both
                # axes, only where one of them is padded.
                room = min(room, size - 1 - pad[1])
            if isinstance(extent, int):
                last = positions(extent + sum(pad) + room, size, stride) - 1
                assert isinstance(last, int)
                room = max(last * stride + size - extent - sum(pad), 0)
            cells.append(room)
        return tuple(cells)

    def floor_pads(self, shape: Shape) -> Pads:
        """`pads` with the overhang added at each end."""
        return tuple(
            (a, b + extra) for (a, b), extra in zip(self.pads, self.overhang(shape), strict=True)
        )

    def windows_touch_data(self, shape: Shape) -> bool:
        """Whether no window can lie wholly in the padding or the overhang."""
        pairs = zip(self.floor_pads(shape), self.kernel, strict=True)
        return all(max(pad) < size for pad, size in pairs)

    def infer(self, x: Tensor) -> Tensor:
        expect_rank(x.shape, 2 + len(self.kernel))
        axes = zip(x.shape[2:], self.floor_pads(x.shape), self.kernel, self.stride, strict=True)
        return x.shaped(*x.shape[:2], *(positions(n + sum(p), k, s) for n, p, k, s in axes))

    def _reduced(self, combine: np.ufunc, x: Array) -> Array:
        """Combines the cells of each plain window, along one axis after the other."""
        for axis, (size, stride) in enumerate(zip(self.kernel, self.stride, strict=True), 2):
            lead, starts = (slice(None),) * axis, x.shape[axis] - size + 1
            x = reduce(combine, (x[*lead, i : i + starts : stride] for i in range(size)))
        return x

    def _padded(self, x: Value, fill: float) -> Value:
        pads = self.floor_pads(x.shape)
        return Pad(pads, fill)(x) if any(map(any, pads)) else x


class MaxPool(Pool):
    """The maximum of each window. Padding never wins; an empty window gives the lowest float."""

    traits = Trait.ANY_FLOAT
    sensitivity = ()

    def evaluate(self, x: Array) -> Array | tuple[Array, ...]:
        return self._reduced(np.maximum, x) if self == self.plain else super().evaluate(x)

    def decompose(self, x: Value) -> Value | None:
        lowest = 0 if x.dtype == DType.UINT8 else -FLT_MAX
        return None if self == self.plain else self.plain(self._padded(x, lowest))


@dataclass(frozen=True)
class AvgPool(Pool):
    """The mean of each window, which counts the padding if `count_pads`, and never the overhang."""

    count_pads: bool = True

    traits = Trait.ANY_FLOAT
    sensitivity = ()

    @property
    def skips_pads(self) -> bool:
        return self.is_padded and not self.count_pads

    def evaluate(self, x: Array) -> Array | tuple[Array, ...]:
        if self != self.plain:
            return super().evaluate(x)
        return (self._reduced(np.add, x.astype(np.float64)) / math.prod(self.kernel)).astype(
            x.dtype
        )

    def decompose(self, x: Value) -> Value | None:
        if self == self.plain:
            return None
        y = self.plain(self._padded(x, 0.0))
        if not any(self.overhang(x.shape)) and not self.skips_pads:
            return y
        counts = [self._counted(x, axis, y.shape[axis]) for axis in range(2, x.rank)]
        return y * (math.prod(self.kernel) / reduce(lambda a, b: a * b, counts)).cast(x.dtype)

    def _counted(self, x: Value, axis: int, steps: Dim) -> Value:
        """How many cells of each window along `axis` the divisor counts."""
        before, after = self.pads[axis - 2]
        start = x.graph.arange(steps) * self.stride[axis - 2] - before
        stop = Min()(
            start + self.kernel[axis - 2], x.shape[axis] + (after if self.count_pads else 0)
        )
        count = stop - (start if self.count_pads else Max()(start, 0))
        return count.reshape(steps, *[1] * (x.rank - 1 - axis))


class MaxPoolMask(Pool):
    """Where each maximum lies in its own plane, as a float `row * width + column`."""

    traits = Trait.GIVES_INDICES

    def decompose(self, x: Value) -> Value:
        windows = unfold(self._padded(x, -FLT_MAX), self.kernel, self.stride, (1, 1))
        batch, channels, _, rows, columns = windows.shape
        best, cell = TopK(1).apply(windows.transpose(0, 1, 3, 4, 2))

        def coordinate(axis: int, steps: Dim, *shape: Dim) -> Value:
            offsets = x.graph.constant(np.indices(self.kernel)[axis].ravel() - self.pads[axis][0])
            origin = x.graph.arange(steps).reshape(*shape) * self.stride[axis]
            return origin + Take(0)(offsets, cell)

        index = coordinate(0, rows, rows, 1, 1) * x.shape[3] + coordinate(1, columns, columns, 1)
        return Where()(best > -FLT_MAX, index, -1).reshape(batch, channels, rows, columns)


@dataclass(frozen=True)
class MaxUnpool(Op):
    """Puts each value where `mask`, a `MaxPoolMask`, says, in planes of zeros of `size`."""

    size: Shape

    index_operands = (1,)

    def decompose(self, x: Value, mask: Value) -> Value:
        batch, channels, *extents = common(x.shape, mask.shape, "the values and the mask")
        zeros = Expand((batch, channels, product(self.size)))(x.graph.constant(0, x.dtype))
        indices, updates = (v.reshape(batch, channels, product(extents)) for v in (mask, x))
        return Scatter()(zeros, indices.cast(DType.INT64), updates).reshape(
            batch, channels, *self.size
        )


class GlobalMaxPool(Op):
    traits = Trait.ANY_FLOAT

    def decompose(self, x: Value) -> Value:
        return ReduceMax(tuple(range(2, x.rank)), keep=True)(x)


class GlobalAvgPool(Op):
    traits = Trait.ANY_FLOAT

    def decompose(self, x: Value) -> Value:
        return ReduceMean(tuple(range(2, x.rank)), keep=True)(x)


@dataclass(frozen=True)
class SpatialPyramid(Op):
    """Pools into 1, 4, 16, ... equal bins, `levels` times, and gives [N, C * bins].

    Caffe pads each plane to a whole number of bins, so this is not adaptive pooling.
    """

    levels: int
    average: bool = False

    def decompose(self, x: Value) -> Value:
        expect_rank(x.shape, 4)
        return Concat(1)(*(self._level(x, 2**level) for level in range(self.levels)))

    def _level(self, x: Value, bins: int) -> Value:
        batch, channels, *extents = x.shape
        kernel = [ceil_div(extent, bins) for extent in extents]
        pads = []
        for extent, size in zip(extents, kernel, strict=True):
            spare = size * bins - extent
            pads.append(((spare + 1) // 2, spare // 2))
            if falls_short(size, pads[-1][0] + 1):
                raise ShapeError(f"an extent of {extent} is too small for {bins} bins")
        padded = Pad(tuple(pads), 0.0 if self.average else -FLT_MAX)(x)
        binned = padded.reshape(batch, channels, bins, kernel[0], bins, kernel[1])
        pooled = (ReduceMean if self.average else ReduceMax)((3, 5))(binned)
        return pooled.reshape(batch, channels * bins * bins)
