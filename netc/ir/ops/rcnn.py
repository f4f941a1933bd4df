"""The region layers of Faster R-CNN and R-FCN. An ROI is (image, x1, y1, x2, y2) in pixels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from netc.ir.dims import Dim, differ
from netc.ir.op import Op, Trait
from netc.ir.ops.boxes import area, at_most, grid, halves, joined
from netc.ir.ops.elementwise import Abs, Equal, Exp, Floor, Max, Min, Where
from netc.ir.ops.indexing import NonMaxSuppression, NonZero, Take, TopK
from netc.ir.ops.linear import MatMul
from netc.ir.ops.reduction import ReduceSum
from netc.ir.ops.shape import Pad
from netc.ir.types import (
    FLT_MAX,
    Array,
    DType,
    Ints,
    ShapeError,
    Tensor,
    describe,
    expect_rank,
    expect_shape,
)

if TYPE_CHECKING:
    from netc.ir.graph import Value


@dataclass(frozen=True)
class RoiMaxPool(Op):
    """The maximum of `x` [N, C, H, W] in each of `bins` of `rois` [R, 5]. An empty bin gives 0."""

    bins: Ints
    scale: float

    traits = Trait.BRANCHES
    index_operands = (1,)

    def infer(self, x: Tensor, rois: Tensor) -> Tensor:
        expect_rank(x.shape, 4, "the feature map")
        expect_shape(rois.shape, (rois.shape[0], 5), "the list of regions")
        return x.shaped(rois.shape[0], x.shape[1], *self.bins)

    def evaluate(self, x: Array, rois: Array) -> Array:
        scaled = rois[:, 1:] * np.float32(self.scale)
        corners = np.trunc(scaled + np.copysign(0.5, scaled, dtype=np.float64)).astype(int)
        y = np.zeros((len(rois), x.shape[1], *self.bins), x.dtype)
        for pooled, image, (x1, y1, x2, y2) in zip(y, rois[:, 0], corners, strict=True):
            columns = _bins(x1, x2, self.bins[1])
            for i, rows in enumerate(_bins(y1, y2, self.bins[0])):
                for j, span in enumerate(columns):
                    if (cells := x[int(image), :, rows, span]).size:
                        pooled[:, i, j] = cells.max((1, 2))
        return y


def _bins(first: int, last: int, count: int) -> list[slice]:
    edges = np.arange(count + 1, dtype=np.float32) * (np.float32(max(last - first + 1, 1)) / count)
    starts, stops = (
        np.maximum(e.astype(int) + first, 0) for e in (np.floor(edges), np.ceil(edges))
    )
    return list(map(slice, starts[:-1], stops[1:]))


@dataclass(frozen=True)
class PSRoiPool(Op):
    """R-FCN's pooling: bin (i, j) of channel c is the mean of channel (c * bins + i) * bins + j."""

    channels: int
    bins: int
    scale: float

    index_operands = (1,)
    sensitivity = ()  # flat areas give no rise to ties in coordinates

    def decompose(self, x: Value, rois: Value) -> Value:
        expect_rank(x.shape, 4, "the feature map")
        (batch, channels, height, width), regions, bins = x.shape, rois.shape[0], self.bins
        if differ(channels, self.channels * bins * bins):
            raise ShapeError(
                f"{channels} channels are not {self.channels} for each of {bins}x{bins} bins"
            )
        # R-FCN rounds before it scales, and sends halves away from zero.
        corners = rois.slice(1, 1, 5)
        rounded = Floor()(Abs()(corners) + 0.5)
        low, high = halves(Where()(corners < 0, -rounded, rounded))
        start = low * self.scale
        step = Max()((high + 1) * self.scale - start, 0.1) / bins

        def membership(axis: int, extent: Dim) -> Value:
            """[bins, R, extent]: each cell's share in the mean of each bin."""
            origin, size = (v.slice(1, axis, axis + 1) for v in (start, step))
            number, cells = x.graph.arange(bins).reshape(bins, 1, 1), x.graph.arange(extent)
            after_start = cells + 1 > Floor()(number * size + origin)
            inside = (after_start & (cells < (number + 1) * size + origin)).cast(x.dtype)
            return inside / Max()(ReduceSum((2,), keep=True)(inside), 1)

        image = Equal()(rois.slice(1, 0, 1), x.graph.arange(batch)).cast(x.dtype)
        rows = membership(1, height).reshape(bins, regions, 1, height) * image.reshape(
            regions, batch, 1
        )
        planes = x.reshape(batch, self.channels, bins, bins, height, width).transpose(
            2, 0, 4, 1, 3, 5
        )
        strips = MatMul()(
            rows.reshape(bins, regions, batch * height),
            planes.reshape(bins, batch * height, self.channels * bins * width),
        ).reshape(bins, regions, self.channels, bins, width)
        columns = membership(0, width).transpose(1, 0, 2).reshape(regions, 1, bins, width)
        return ReduceSum((4,))(strips * columns).transpose(1, 2, 0, 3)


@dataclass(frozen=True)
class Proposal(Op):
    """The best regions [count, 5] of one image, and their scores [count].

    The operands are scores [1, 2A, H, W] with the foreground last, deltas [1, 4A, H, W], and
    `info`: the image's height, width and scale. With `pvanet`, there is a scale for each axis, and
    a small box stays with a score of 0. Without `nms_threshold`, nothing is suppressed.
    """

    count: Dim
    anchors: tuple[tuple[float, ...], ...]
    stride: int
    min_size: float
    before_nms: int
    after_nms: int
    nms_threshold: float | None
    pvanet: bool = False

    traits = Trait.GIVES_INDICES
    index_operands = (2,)
    sensitivity = ()  # of boxes with equal scores, any may be chosen

    def decompose(self, scores: Value, deltas: Value, info: Value) -> tuple[Value, Value]:
        expect_rank(scores.shape, 4, "the map of scores")
        kinds, (height, width) = len(self.anchors), scores.shape[2:]
        expect_shape(scores.shape, (1, 2 * kinds, height, width), "the map of scores")
        expect_shape(deltas.shape, (1, 4 * kinds, height, width), "the map of deltas")
        if not isinstance(facts := info.type.size, int) or facts < 3 + self.pvanet:
            raise ShapeError(
                f"the image info needs {3 + self.pvanet} numbers, not {describe(info.shape)}"
            )

        def pair(*indices: int) -> Value:
            return Take(0)(info.reshape(facts), info.graph.constant(indices, DType.INT64))

        total = height * width * kinds
        scores = scores.slice(1, kinds, 2 * kinds).transpose(0, 2, 3, 1).reshape(total)
        low, high = (Max()(Min()(corner, pair(1, 0) - 1), 0) for corner in self._decode(deltas))
        small = high - low + 1 < pair(*((3, 2) if self.pvanet else (2, 2))) * self.min_size
        large = area((~small).cast(scores.dtype)).reshape(total) > 0.5
        k = at_most(total, self.before_nms)
        scores, order = TopK(k).apply(Where()(large, scores, 0 if self.pvanet else -FLT_MAX))
        low, high = Take(0)(low, order), Take(0)(high, order)

        kept = scores.reshape(1, k) > -FLT_MAX
        if self.nms_threshold is not None:
            suppress = NonMaxSuppression(self.nms_threshold, self.after_nms)
            # Pixel boxes include their far edge.
            kept = suppress(joined(low, high + 1).reshape(1, k, 4), kept)
        rows = NonZero(self.count)(kept.reshape(k))
        return Take(0)(Pad(((1, 0),))(joined(low, high)), rows), Take(0)(scores, rows)

    def _decode(self, deltas: Value) -> tuple[Value, Value]:
        height, width = deltas.shape[2:]
        total = height * width * len(self.anchors)
        cells = grid(*(deltas.graph.arange(n) * self.stride for n in (width, height)))
        low, high = halves((cells + np.array(self.anchors)).reshape(total, 4))
        shift, growth = halves(deltas.transpose(0, 2, 3, 1).reshape(total, 4))
        size = high - low + 1
        centre, reach = shift * size + (low + size * 0.5), Exp()(growth) * size * 0.5
        return centre - reach, centre + reach
