"""SSD's prior boxes and its decoder."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from netc.ir.dims import Dim, differ, product
from netc.ir.op import Op, Trait
from netc.ir.ops.activation import Clip
from netc.ir.ops.boxes import (
    area,
    at_most,
    grid,
    halves,
    joined,
    kept_rows,
    no_detections,
    select,
    suppress_in_steps,
)
from netc.ir.ops.elementwise import Exp, Max, Min, Where
from netc.ir.ops.indexing import NonMaxSuppression, Scatter, Take, TopK
from netc.ir.ops.shape import Concat, Expand
from netc.ir.types import FLT_MAX, DType, ShapeError, Tensor, describe, expect_rank
from netc.support import limits

if TYPE_CHECKING:
    from netc.ir.graph import Value


@dataclass(frozen=True)
class PriorBox(Op):
    """Boxes of each (width, height) in `sizes` around every cell of `features`: [1, 2, 4 * boxes].

    Row 0 has their corners as shares of the image, row 1 `variance`. Only shapes are read.
    """

    sizes: tuple[tuple[float, float], ...]
    variance: tuple[float, ...]
    offset: float = 0.5
    clip: bool = False
    step: tuple[float, float] | None = None  # down and across
    image_size: tuple[int, int] | None = None
    # For each of `sizes`, how far right and down its centre lies from where `offset` puts it.
    cell_shifts: tuple[tuple[float, float], ...] = ()
    pixel_shifts: tuple[tuple[float, float], ...] = ()

    def infer(self, features: Tensor, image: Tensor) -> Tensor:
        expect_rank(features.shape, 4, "the feature map")
        expect_rank(image.shape, 4, "the image")
        return Tensor(DType.FLOAT32, (1, 2, product(features.shape[2:]) * len(self.sizes) * 4))

    def decompose(self, features: Value, image: Value) -> Value:
        graph = features.graph
        height, width = (graph.constant(n).reshape(1) for n in self.image_size or image.shape[2:])
        rows, columns = features.shape[2:]
        down, across = self.step or (height / rows, width / columns)
        x = (graph.arange(columns) + self.offset) * across
        y = (graph.arange(rows) + self.offset) * down
        reach = np.array([(-w, -h, w, h) for w, h in self.sizes]) / 2
        if self.pixel_shifts:
            reach = reach + np.tile(self.pixel_shifts, 2)
        centres = grid(x, y)
        if self.cell_shifts:
            shifts = graph.constant(np.tile(self.cell_shifts, 2))
            is_x = np.array([1, 0, 1, 0])
            centres = centres + shifts * is_x * across + shifts * (1 - is_x) * down
        boxes = (centres + reach) / joined(width, height, width, height)
        if self.clip:
            boxes = Clip(0.0, 1.0)(boxes)
        variances = Expand(boxes.shape)(graph.constant(self.variance))
        return Concat(1)(*(row.reshape(1, 1, boxes.type.size) for row in (boxes, variances)))


@dataclass(frozen=True)
class DetectionOutput(Op):
    """Rows (image, label, score, x1, y1, x2, y2) as [1, 1, count, 7], by image, label and score.

    Where the whole batch has no detection, each image gets one row of -1 after its number.

    RefineDet has two more operands: `objectness` [N, 2 * priors], which rules out the priors whose
    second value is below `min_objectness`, and `refinements` [N, 4 * priors], offsets that move the
    priors first.
    """

    count: Dim
    classes: int
    background: int
    code: Literal["CORNER", "CENTER_SIZE", "CORNER_SIZE"]
    nms_threshold: float
    min_score: float = -FLT_MAX
    top_k: int | None = None
    keep_top_k: int | None = None
    eta: float = 1.0
    shared_location: bool = True
    variance_in_target: bool = False
    clip: bool = False
    min_objectness: float = 0.0
    in_pixels: bool = False  # boxes include their far edge, as in Faster R-CNN
    early: bool = False  # SSD of early 2016 clips after the NMS, and has one placeholder, all -1
    group_by_classes: bool = field(default=False, repr=False)  # only OpenCV orders its rows by it

    traits = Trait.GIVES_INDICES
    sensitivity = ()  # of boxes with equal scores, any may be chosen

    def infer(self, offsets: Tensor, scores: Tensor, priors: Tensor, *first: Tensor) -> Tensor:
        if min(x.rank for x in (offsets, scores, *first)) < 2 or not self._takes(priors):
            raise ShapeError("the inputs must be [N, offsets], [N, scores] and [1, 2, 4 * priors]")
        boxes = priors.shape[2] // 4
        per_box = 4 if self.shared_location else 4 * self.classes
        names = "offsets", "scores", "objectness scores", "refining offsets"
        operands = zip(
            (offsets, scores, *first), (per_box, self.classes, 2, 4), names, strict=False
        )
        for x, each, what in operands:
            if differ(product(x.shape[1:]), boxes * each) or differ(x.shape[0], scores.shape[0]):
                raise ShapeError(
                    f"{boxes} priors need {boxes * each} {what} an image, not {describe(x.shape)}"
                )
        return offsets.shaped(1, 1, self.count, 7)

    def _takes(self, priors: Tensor) -> bool:
        """Whether `priors` has a valid shape. Variances may be absent if nothing reads them."""
        if priors.rank < 3:
            return False
        return (self.variance_in_target and priors.shape[1] == 1) or not differ(priors.shape[1], 2)

    def decompose(self, *operands: Value) -> Value:
        table, kept = self.candidates(*operands)
        graph, (batch, rows) = kept.graph, kept.shape
        placeholders = no_detections(graph.constant([-1]) if self.early else graph.arange(batch))
        found = kept_rows(table.reshape(batch * rows, 7), kept, placeholders, self.count)
        return found.reshape(1, 1, self.count, 7)

    def decoded(
        self,
        offsets: Value,
        scores: Value,
        priors: Value,
        objectness: Value | None = None,
        refinements: Value | None = None,
    ) -> tuple[Value, Value]:
        """Before the NMS: boxes [N, 1 or classes, priors, 4], and scores [N, priors, classes]."""
        batch, count = scores.shape[0], priors.shape[2] // 4
        if self.shared_location:
            offsets = offsets.reshape(batch, 1, count, 4)
        else:
            offsets = offsets.reshape(batch, count, self.classes, 4).transpose(0, 2, 1, 3)

        def row(index: int) -> Value:
            return priors.slice(0, 0, 1).slice(1, index, index + 1).reshape(1, 1, count, 4)

        anchors, variances = row(0), None if self.variance_in_target else row(1)
        if refinements is not None:
            anchors = self._moved(anchors, refinements.reshape(batch, 1, count, 4), variances)
        boxes = self._moved(anchors, offsets, variances)
        scores = scores.reshape(batch, count, self.classes)
        if objectness is not None:
            is_empty = objectness.reshape(batch, count, 2).slice(2, 1, 2) < self.min_objectness
            scores = Where()(is_empty, np.arange(self.classes) == 0, scores)
        return Clip(0.0, 1.0)(boxes) if self.clip else boxes, scores

    def candidates(self, *operands: Value) -> tuple[Value, Value]:
        """The rows that could be detections, [N, M, 7], and 1 for those that are, [N, M]."""
        boxes, scores = self.decoded(*operands)
        graph, (batch, count, _) = scores.graph, scores.shape
        labels = [label for label in range(self.classes) if label != self.background]
        sets, k = batch * len(labels), at_most(count, self.top_k)

        def by_class(x: Value) -> Value:
            return Take(1)(x, graph.constant(labels, DType.INT64))

        if self.shared_location:
            boxes = Expand((batch, len(labels), count, 4))(boxes)
        else:
            boxes = by_class(boxes)
        scores, order = TopK(k).apply(by_class(scores.transpose(0, 2, 1)).reshape(sets, count))
        boxes = select(boxes.reshape(sets, count, 4), order)
        kept = self._suppress(boxes, scores > self.min_score)
        rows = len(labels) * k
        kept = self._best(kept.reshape(batch, rows), scores.reshape(batch, rows))

        spread = Expand((batch, len(labels), k, 1))
        table = joined(
            spread(graph.arange(batch).reshape(batch, 1, 1, 1)).reshape(batch, rows, 1),
            spread(graph.constant(labels).reshape(len(labels), 1, 1)).reshape(batch, rows, 1),
            scores.reshape(batch, rows, 1),
            (Max()(Min()(boxes, 1), 0) if self.early else boxes).reshape(batch, rows, 4),
        )
        return table, kept

    def _moved(self, anchors: Value, offsets: Value, variances: Value | None) -> Value:
        if variances is not None:
            offsets = offsets * variances
        if self.code == "CORNER":
            return anchors + offsets
        low, high = halves(anchors)
        if self.in_pixels:
            high = high + 1
        size = high - low
        if self.code == "CORNER_SIZE":
            return anchors + offsets * joined(size, size)
        shift, growth = halves(offsets)
        centre, reach = shift * size + (low + high) * 0.5, Exp()(growth) * (size * 0.5)
        return joined(centre - reach, centre + reach)

    def _suppress(self, boxes: Value, candidates: Value) -> Value:
        """1 for each box that survives, else 0."""
        if self.in_pixels:
            boxes = boxes + np.array([0, 0, 1, 1])
        if self.code != "CENTER_SIZE":  # an inside-out box overlaps nothing
            low, high = halves(boxes)
            boxes = joined(low, Max()(low, high))
        *falling, final = self._thresholds()
        if not falling:
            return self._greedy(NonMaxSuppression(final, self.keep_top_k), boxes, candidates)
        kept, candidates, worst = suppress_in_steps(boxes, candidates, falling)
        return kept + self._greedy(NonMaxSuppression(final), boxes, candidates & ~(worst > final))

    def _greedy(self, suppress: NonMaxSuppression, boxes: Value, candidates: Value) -> Value:
        if self.code == "CENTER_SIZE":
            return suppress(boxes, candidates).cast(DType.FLOAT32)
        # Empty boxes go round it, since OpenCV takes any two of them for the same box.
        low, high = halves(boxes)
        solid = area(high - low).reshape(*candidates.shape) > 0
        return (suppress(boxes, candidates & solid) | (candidates & ~solid)).cast(DType.FLOAT32)

    def _thresholds(self) -> list[float]:
        """Adaptive NMS's thresholds: each is `eta` times the last, while that exceeds a half."""
        thresholds = [np.float32(self.nms_threshold)]
        while self.eta < 1 and thresholds[-1] > 0.5:
            if len(thresholds) > limits.UNROLLED_STEPS:
                raise ShapeError(
                    f"`eta` takes over the limit of {limits.UNROLLED_STEPS} steps to settle"
                )
            thresholds.append(thresholds[-1] * np.float32(self.eta))
        return [float(threshold) for threshold in thresholds]

    def _best(self, kept: Value, scores: Value) -> Value:
        """`kept` [N, boxes] cut down to the `keep_top_k` best of each image."""
        limit = at_most(kept.shape[1], self.keep_top_k)
        if limit == kept.shape[1]:
            return kept
        _, best = TopK(limit).apply(Where()(kept > 0.5, scores, -FLT_MAX))
        zeros, ones = (Expand(x.shape)(kept.graph.constant(n)) for n, x in enumerate((kept, best)))
        return kept * Scatter()(zeros, best, ones)
