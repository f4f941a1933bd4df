"""The region layers of MS-CNN and Cascade R-CNN. An ROI is (image, x1, y1, x2, y2) in pixels."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from netc.ir.dims import Dim
from netc.ir.op import Op, Trait
from netc.ir.ops.boxes import (
    Overlap,
    area,
    at_most,
    grid,
    halves,
    joined,
    kept_rows,
    select,
    suppress_in_steps,
)
from netc.ir.ops.elementwise import Abs, Equal, Exp, Log, Max, Min, Sqrt, Where
from netc.ir.ops.indexing import NonMaxSuppression, NonZero, Take, TopK
from netc.ir.ops.rearrange import flipped
from netc.ir.ops.reduction import ReduceMax, total
from netc.ir.ops.sampling import sample
from netc.ir.ops.shape import Concat, Expand
from netc.ir.types import (
    FLT_MAX,
    DType,
    Ints,
    ShapeError,
    Tensor,
    describe,
    expect_rank,
    expect_shape,
    pinned,
)
from netc.support import limits

if TYPE_CHECKING:
    from netc.ir.graph import Value


@dataclass(frozen=True)
class _Regressing(Op):
    """An op that moves boxes by deltas (x, y, width, height), times `deviation` plus `mean`."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]

    traits = Trait.GIVES_INDICES
    sensitivity = ()  # of boxes with equal scores, any may be chosen

    def _restored(self, deltas: Value) -> Value:
        return deltas * np.array(self.deviation) + np.array(self.mean)


class DecodeBoxes(_Regressing):
    """`rois` [R, 5], moved by `deltas` [R, 4]."""

    index_operands = (1,)

    def decompose(self, deltas: Value, rois: Value) -> Value:
        expect_shape(deltas.shape, (rois.shape[0], 4), "the list of deltas")
        shift, growth = halves(self._restored(deltas))
        low, high = halves(rois.slice(1, 1, 5))
        size = high - low + 1
        centre, reach = (low + high) * 0.5 + shift * size, (Exp()(growth) * size - 1) * 0.5
        return joined(rois.slice(1, 0, 1), centre - reach, centre + reach)


@dataclass(frozen=True)
class _Proposing(_Regressing):
    """The best regions [count, 5] of each image, and the same with their scores, [count, 6].

    Each map has a stride, and the (width, height) of its anchors in `fields`. No box moves further
    than `max_shift` times its size, or grows or shrinks by more than `max_growth` times.
    """

    count: Dim
    strides: Ints
    fields: tuple[tuple[tuple[int, int], ...], ...]
    max_shift: float
    max_growth: float
    min_score: float
    min_size: float
    before_nms: int | None
    after_nms: int | None
    nms_threshold: float
    measure: Overlap = "IOU"

    def _placed(self, deltas: Value, index: int) -> tuple[Value, Value, Value]:
        """For `deltas` [N, A, H, W, 4], the first corners and sizes, and the size of the image."""
        graph, (batch, kinds, height, width, _) = deltas.graph, deltas.shape
        stride, fields = self.strides[index], np.reshape(self.fields[index], (-1, 1, 2))
        most = np.repeat([self.max_shift, math.log(self.max_growth)], 2)
        deltas = self._restored(deltas.reshape(batch, kinds, height * width, 4))
        shift, growth = halves(Max()(Min()(deltas, most), -most))
        cells, _ = halves(grid(*((graph.arange(n) + 0.5) * stride for n in (width, height))))
        size = Exp()(growth) * fields
        low = cells.reshape(height * width, 2) + shift * fields - size * 0.5
        low, size = (x.reshape(batch, kinds * height * width, 2) for x in (low, size))
        return low, size, joined(*(graph.constant(n * stride).reshape(1) for n in (width, height)))

    def _best(self, found: Value, far_edge: int) -> tuple[Value, Value]:
        """The best of the rows (x1, y1, x2, y2, score) [N, M, 5]. `far_edge` adds to each side."""
        graph, (batch, count, _) = found.graph, found.shape
        boxes, scores = found.slice(2, 0, 4), found.slice(2, 4, 5)
        low, high = halves(boxes)
        large = area((~(high - low + far_edge < self.min_size)).cast(found.dtype)) > 0.5
        scores = Where()(large & ~(scores < self.min_score), scores, -FLT_MAX)
        k = at_most(count, self.before_nms)
        scores, order = TopK(k).apply(scores.reshape(batch, count))
        boxes = select(boxes, order)
        kept = self._suppress(boxes + np.array([0, 0, 1, 1]) * far_edge, scores > -FLT_MAX)

        images = Expand((batch, k, 1))(graph.arange(batch).reshape(batch, 1, 1))
        regions = joined(images, boxes)
        table = joined(regions, regions, scores.reshape(batch, k, 1)).reshape(batch * k, 11)
        rows = kept_rows(table, kept, graph.constant([[0, 1, 1, 10, 10, *[0] * 6]]), self.count)
        return rows.slice(1, 0, 5), rows.slice(1, 5, 11)

    def _suppress(self, boxes: Value, candidates: Value) -> Value:
        if self.measure == "IOU":
            suppress = NonMaxSuppression(self.nms_threshold, self.after_nms)
            return suppress(boxes, candidates).cast(DType.FLOAT32)
        steps = self.after_nms or self.before_nms or pinned(boxes.shape[1], "the number of boxes")
        if isinstance(boxes.shape[1], int):
            steps = min(steps, boxes.shape[1])
        if steps > limits.UNROLLED_STEPS:
            limit = f"over the limit of {limits.UNROLLED_STEPS:,}"
            raise ShapeError(f"{self.measure} takes a step for each of {steps:,} boxes, {limit}")
        return suppress_in_steps(boxes, candidates, [self.nms_threshold] * steps, self.measure)[0]


class BoxOutput(_Proposing):
    """MS-CNN's proposals, from maps [N, classes + 4, H, W]: logits (background first), deltas."""

    def infer(self, *maps: Tensor) -> tuple[Tensor, Tensor]:
        for x in maps:
            expect_rank(x.shape, 4)
            expect_shape(x.shape, (*maps[0].shape[:2], *x.shape[2:]), "a map")
        if pinned(maps[0].shape[1], "the number of channels") < 6:
            raise ShapeError(f"a map needs 2 classes and 4 deltas, not {describe(maps[0].shape)}")
        return maps[0].shaped(self.count, 5), maps[0].shaped(self.count, 6)

    def decompose(self, *maps: Value) -> tuple[Value, Value]:
        found = []
        for index, x in enumerate(maps):
            batch, channels, height, width = x.shape
            deltas = x.slice(1, channels - 4, channels).transpose(0, 2, 3, 1)
            low, size, image = self._placed(deltas.reshape(batch, 1, height, width, 4), index)
            low = Max()(low, 0)  # which moves the box, and does not shrink it
            scores = ReduceMax((1,), keep=True)(x.slice(1, 1, channels - 4)) - x.slice(1, 0, 1)
            scores = scores.reshape(batch, height * width, 1)
            found.append(joined(low, low + Min()(size, image - low), scores))
        return self._best(flipped(Concat(1)(*found), 1), 0)  # of two equal scores, the later wins


class BoxGroupOutput(_Proposing):
    """Cascade R-CNN's proposals, from pairs of maps: scores [N * A, classes, H, W] and deltas."""

    def infer(self, *maps: Tensor) -> tuple[Tensor, Tensor]:
        for x in maps:
            expect_rank(x.shape, 4)
        batch = maps[0].shape[0] // len(self.fields[0])
        for scores, deltas, fields in zip(maps[::2], maps[1::2], self.fields, strict=True):
            expect_shape(scores.shape, scores.resized(0, batch * len(fields)).shape, "a map")
            expect_shape(deltas.shape, scores.resized(1, 4).shape, "a map of deltas")
        return maps[0].shaped(self.count, 5), maps[0].shaped(self.count, 6)

    def decompose(self, *maps: Value) -> tuple[Value, Value]:
        found = []
        for index, (scores, deltas) in enumerate(zip(maps[::2], maps[1::2], strict=True)):
            kinds, (items, _, height, width) = len(self.fields[index]), deltas.shape
            deltas = deltas.transpose(0, 2, 3, 1).reshape(items // kinds, kinds, height, width, 4)
            low, size, image = self._placed(deltas, index)
            scores = 1 - scores.slice(1, 0, 1).reshape(*low.shape[:2], 1)
            found.append(joined(Max()(low, 0), Min()(low + size - 1, image), scores))
        return self._best(Concat(1)(*found), 1)


@dataclass(frozen=True)
class RoiCorners(Op):
    """A bilinear sample of `x` at each corner of the `bins` of `rois` [R, 5]; 0 outside the map."""

    bins: Ints
    scale: float

    index_operands = (1,)
    sensitivity = ()  # flat areas give no rise to ties in coordinates

    def decompose(self, x: Value, rois: Value) -> Value:
        expect_rank(x.shape, 4, "the feature map")
        regions = rois.shape[0]
        corners = rois.slice(1, 1, 5) * self.scale - 0.5

        def points(axis: int) -> tuple[Value, Value]:
            first, last = (corners.slice(1, i, i + 1) for i in (1 - axis, 3 - axis))
            bins = self.bins[axis]
            at = first + x.graph.arange(bins + 1) * ((last - first) / bins)
            end = x.graph.constant(x.shape[2 + axis]) - 0.5
            inside = ((last > first) & ~(at < -0.5) & ~(at > end)).cast(x.dtype)
            shape = (regions, 1, bins + 1) if axis else (regions, bins + 1, 1)
            return at.reshape(*shape), inside.reshape(*shape)

        (row, row_inside), (column, column_inside) = points(0), points(1)
        y = sample(x, rois.slice(1, 0, 1).reshape(regions, 1, 1), column, row)
        return y * (row_inside * column_inside).reshape(regions, 1, *y.shape[2:])


@dataclass(frozen=True)
class ScaleRoute(Op):
    """The items of each operand whose ROI, in the first, has `low` <= sqrt(area) < `high`.

    Where none has, it is the one nearest to `middle` on a logarithmic scale.
    """

    count: Dim
    low: float
    high: float
    middle: float

    index_operands = (0,)
    traits = Trait.GIVES_INDICES
    sensitivity = ()  # flat areas give no rise to ties in coordinates

    def decompose(self, rois: Value, *more: Value) -> tuple[Value, ...]:
        regions = rois.shape[0]
        for x in more:
            expect_shape(x.shape[:1], (regions,), "the batch")
        low, high = halves(rois.reshape(regions, 5).slice(1, 1, 5))
        scale = Sqrt()(area(Max()(high - low + 1, 0))).reshape(regions)
        fits = ~(scale < self.low) & (scale < self.high)
        _, nearest = TopK(1).apply(-Abs()(Log()(scale / self.middle)))
        is_nearest = Equal()(rois.graph.arange(regions), nearest.cast(DType.FLOAT32))
        nothing = total(fits.cast(DType.FLOAT32)) < 0.5
        rows = NonZero(self.count)(fits | (is_nearest & nothing))
        return tuple(Take(0)(x, rows) for x in (rois, *more))
