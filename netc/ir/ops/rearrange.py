"""Composites that repeat, select and resample."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from netc.ir.dims import Dim, Shape, differ, product
from netc.ir.op import Op, Sensitivity, Trait
from netc.ir.ops.elementwise import Equal, Floor, Max, Min
from netc.ir.ops.indexing import NonZero, Take, TopK
from netc.ir.ops.shape import Concat, Expand, Pad
from netc.ir.ops.windows import Pads, unfold
from netc.ir.types import DType, Ints, ShapeError, Tensor, describe, expect_rank, expect_shape

if TYPE_CHECKING:
    from netc.ir.graph import Value


def flipped(x: Value, axis: int) -> Value:
    """`x` with the order of `axis` reversed."""
    last = x.graph.constant(x.shape[axis] - 1, DType.INT64)
    return Take(axis)(x, last - x.graph.arange(x.shape[axis], DType.INT64))


@dataclass(frozen=True)
class Tile(Op):
    """Repeats the whole of `axis`: a b a b."""

    axis: int
    tiles: int

    traits = Trait.MOVES | Trait.ANY_FLOAT

    def decompose(self, x: Value) -> Value:
        outer, inner = x.shape[: self.axis], x.shape[self.axis :]
        repeated = Expand((*outer, self.tiles, *inner))(x.reshape(*outer, 1, *inner))
        return repeated.reshape(*outer, self.tiles * inner[0], *inner[1:])


class Embed(Op):
    """The rows of `table` that the floats in `indices` name, plus `bias`."""

    index_operands = (0,)

    def decompose(self, indices: Value, table: Value, bias: Value | None = None) -> Value:
        rows = Take(0)(table, indices.cast(DType.INT64))
        return rows if bias is None else rows + bias


class BatchReindex(Op):
    """The items of the batch that the floats in `indices` name."""

    index_operands = (1,)

    def decompose(self, x: Value, indices: Value) -> Value:
        expect_rank(indices.shape, 1, "the list of indices")
        return Take(0)(x, indices.cast(DType.INT64))


@dataclass(frozen=True)
class Filter(Op):
    """The items of each operand for which the last operand is not zero."""

    count: Dim

    def decompose(self, *operands: Value) -> tuple[Value, ...]:
        *items, selector = operands
        batch = selector.shape[0]
        if differ(selector.type.size, batch):
            raise ShapeError(
                f"the selector needs one value an item, but is {describe(selector.shape)}"
            )
        for x in items:
            expect_shape(x.shape[:1], (batch,), "the batch")
        kept = NonZero(self.count)(~Equal()(selector.reshape(batch), 0))
        return tuple(Take(0)(x, kept) for x in items)


@dataclass(frozen=True)
class ArgMax(Op):
    """The indices of the `k` largest, as floats. Caffe gives ties to the higher index.

    With `axis`, `values` gives the maxima in place of the indices. Without, each item is searched
    whole, and `values` stacks the maxima after the indices.
    """

    k: int
    axis: int | None = None
    values: bool = False

    traits = Trait.GIVES_INDICES

    @property
    def sensitivity(self) -> tuple[Sensitivity, ...]:
        if self.values and self.axis is not None:
            return ()
        # Channels tie only where all are zero. Pixels tie wherever the picture repeats itself.
        return (Sensitivity.ZEROS if self.axis == 1 else Sensitivity.TIES,)

    def decompose(self, x: Value) -> Value:
        if self.axis is None:
            best, indices = self._search(x.reshape(x.shape[0], 1, product(x.shape[1:])))
            found = Concat(1)(indices, best) if self.values else indices
            return found.reshape(*found.shape, *[1] * (x.rank - 3))
        order = list(range(x.rank))
        order[self.axis], order[-1] = order[-1], order[self.axis]
        best, indices = self._search(x.transpose(*order))
        return (best if self.values else indices).transpose(*order)

    def _search(self, x: Value) -> tuple[Value, Value]:
        best, indices = TopK(self.k).apply(flipped(x, x.rank - 1))
        last = x.graph.constant(x.shape[-1] - 1, DType.INT64)
        return best, (last - indices).cast(x.dtype)


@dataclass(frozen=True)
class Im2col(Op):
    """Each window as a column: [N, C * cells, *steps]."""

    kernel: Ints
    stride: Ints
    pads: Pads
    dilation: Ints

    def decompose(self, x: Value) -> Value:
        windows = unfold(Pad(self.pads)(x), self.kernel, self.stride, self.dilation)
        return windows.reshape(x.shape[0], x.shape[1] * math.prod(self.kernel), *windows.shape[3:])


@dataclass(frozen=True)
class ChannelShuffle(Op):
    """ShuffleNet's shuffle, which interleaves the channels of `groups` equal runs."""

    groups: int

    traits = Trait.ANY_FLOAT

    def decompose(self, x: Value) -> Value:
        batch, channels, *rest = x.shape
        if differ(channels // self.groups * self.groups, channels):
            raise ShapeError(f"{channels} channels do not divide into {self.groups} groups")
        runs = x.reshape(batch, self.groups, channels // self.groups, product(rest))
        return runs.transpose(0, 2, 1, 3).reshape(*x.shape)


@dataclass(frozen=True)
class UpsampleNearest(Op):
    """Repeats each pixel `scales` times down and across."""

    scales: Ints

    traits = Trait.ANY_FLOAT

    def decompose(self, x: Value) -> Value:
        expect_rank(x.shape, 4)
        (batch, channels, height, width), (down, across) = x.shape, self.scales
        pixels = x.reshape(batch * channels, height, 1, width, 1)
        repeated = Expand((batch * channels, height, down, width, across))(pixels)
        return repeated.reshape(batch, channels, height * down, width * across)


@dataclass(frozen=True)
class ResizeBilinear(Op):
    """Interpolates to `size`, with the corner pixels aligned."""

    size: Shape

    def infer(self, x: Tensor) -> Tensor:
        expect_rank(x.shape, 4)
        return x.shaped(*x.shape[:2], *self.size)

    def decompose(self, x: Value) -> Value:
        for axis, extent in enumerate(self.size, 2):
            last = x.graph.constant(x.shape[axis] - 1)
            source = x.graph.arange(extent) * (last / Max()(x.graph.constant(extent - 1), 1))
            low = Floor()(source)
            a, b = (Take(axis)(x, Min()(i, last).cast(DType.INT64)) for i in (low, low + 1))
            share = (source - low).reshape(extent, *[1] * (3 - axis)).cast(x.dtype)
            x = a + (b - a) * share
        return x
