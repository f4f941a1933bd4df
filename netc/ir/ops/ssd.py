"""SSD's prior boxes and its decoder."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from netc.ir.dims import Dim, differ, product
from netc.ir.op import Op, Trait
from netc.ir.ops.activation import Clip
from netc.ir.ops.boxes import area, at_most, grid, halves, joined, overlap, select
from netc.ir.ops.elementwise import Equal, Exp, Max, Where
from netc.ir.ops.indexing import NonMaxSuppression, NonZero, Scatter, Take, TopK
from netc.ir.ops.reduction import total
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
        boxes = (grid(x, y) + reach) / joined(width, height, width, height)
        if self.clip:
            boxes = Clip(0.0, 1.0)(boxes)
        variances = Expand(boxes.shape)(graph.constant(self.variance))
        return Concat(1)(*(row.reshape(1, 1, boxes.type.size) for row in (boxes, variances)))


@dataclass(frozen=True)
class DetectionOutput(Op):
    """Rows (image, label, score, x1, y1, x2, y2) as [1, 1, count, 7], by image, label and score.

    Where the whole batch has no detection, each image gets one row of -1 after its number.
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

    traits = Trait.GIVES_INDICES

    def infer(self, offsets: Tensor, scores: Tensor, priors: Tensor) -> Tensor:
        if min(offsets.rank, scores.rank) < 2 or priors.rank < 3 or differ(priors.shape[1], 2):
            raise ShapeError("the inputs must be [N, offsets], [N, scores] and [1, 2, 4 * priors]")
        boxes = priors.shape[2] // 4
        per_box = 4 if self.shared_location else 4 * self.classes
        for x, each, what in ((offsets, per_box, "offsets"), (scores, self.classes, "scores")):
            if differ(product(x.shape[1:]), boxes * each):
                raise ShapeError(
                    f"{boxes} priors need {boxes * each} {what} an image, not {describe(x.shape)}"
                )
        return offsets.shaped(1, 1, self.count, 7)

    def decompose(self, offsets: Value, scores: Value, priors: Value) -> Value:
        graph, batch, count = scores.graph, scores.shape[0], priors.shape[2] // 4
        labels = [label for label in range(self.classes) if label != self.background]
        sets, k = batch * len(labels), at_most(count, self.top_k)

        def by_class(x: Value) -> Value:
            return Take(1)(x, graph.constant(labels, DType.INT64))

        boxes = self._decode(offsets, priors, count)
        if self.clip:
            boxes = Clip(0.0, 1.0)(boxes)
        if self.shared_location:
            boxes = Expand((batch, len(labels), count, 4))(boxes)
        else:
            boxes = by_class(boxes)
        scores = by_class(scores.reshape(batch, count, self.classes).transpose(0, 2, 1))
        scores, order = TopK(k).apply(scores.reshape(sets, count))
        boxes = select(boxes.reshape(sets, count, 4), order)
        kept = self._suppress(boxes, scores > self.min_score)
        kept = self._best(*(x.reshape(batch, len(labels) * k) for x in (kept, scores)))

        spread = Expand((batch, len(labels), k, 1))
        images = graph.arange(batch)
        table = joined(
            spread(images.reshape(batch, 1, 1, 1)).reshape(sets * k, 1),
            spread(graph.constant(labels).reshape(len(labels), 1, 1)).reshape(sets * k, 1),
            scores.reshape(sets * k, 1),
            boxes.reshape(sets * k, 4),
        )
        placeholders = joined(images.reshape(batch, 1), Expand((batch, 6))(graph.constant(-1)))
        nothing = Expand((batch,))(total(kept)) < 0.5
        rows = NonZero(self.count)(Concat(0)(kept.reshape(sets * k) > 0.5, nothing))
        return Take(0)(Concat(0)(table, placeholders), rows).reshape(1, 1, self.count, 7)

    def _decode(self, offsets: Value, priors: Value, count: Dim) -> Value:
        """The boxes as [N, 1 or classes, count, 4]."""
        variants = 1 if self.shared_location else self.classes
        offsets = offsets.reshape(offsets.shape[0], count, variants, 4).transpose(0, 2, 1, 3)
        priors = priors.slice(0, 0, 1)
        anchors, variances = (priors.slice(1, i, i + 1).reshape(1, 1, count, 4) for i in (0, 1))
        if not self.variance_in_target:
            offsets = offsets * variances
        if self.code == "CORNER":
            return anchors + offsets
        low, high = halves(anchors)
        size = high - low
        if self.code == "CORNER_SIZE":
            return anchors + offsets * joined(size, size)
        shift, growth = halves(offsets)
        centre, reach = shift * size + (low + high) * 0.5, Exp()(growth) * (size * 0.5)
        return joined(centre - reach, centre + reach)

    def _suppress(self, boxes: Value, candidates: Value) -> Value:
        """1 for each box that survives, else 0."""
        if self.code != "CENTER_SIZE":  # an inside-out box overlaps nothing
            low, high = halves(boxes)
            boxes = joined(low, Max()(low, high))
        *early, final = self._thresholds()
        if not early:
            return self._greedy(NonMaxSuppression(final, self.keep_top_k), boxes, candidates)

        # While the threshold is still falling, take the boxes one at a time.
        sets, k = candidates.shape
        places = boxes.graph.arange(k)
        kept = worst = Expand((sets, k))(boxes.graph.constant(0))
        for threshold in early:
            eligible = candidates & ~(worst > threshold)
            found, first = TopK(1).apply(eligible.cast(DType.FLOAT32))
            kept = kept + Equal()(places, first.cast(DType.FLOAT32)).cast(DType.FLOAT32) * found
            worst = Max()(worst, overlap(boxes, select(boxes, first)).reshape(sets, k))
            candidates = eligible & (places > first.cast(DType.FLOAT32))
        return kept + self._greedy(NonMaxSuppression(final), boxes, candidates & ~(worst > final))

    def _greedy(self, suppress: NonMaxSuppression, boxes: Value, candidates: Value) -> Value:
        if self.code == "CENTER_SIZE":
            return suppress(boxes, candidates).cast(DType.FLOAT32)
        # Empty boxes go round it, since OpenCV takes any two of them for the same box.
        low, high = halves(boxes)
        solid = area(high - low).reshape(*candidates.shape) > 0
        return (suppress(boxes, candidates & solid) | (candidates & ~solid)).cast(DType.FLOAT32)

    def _thresholds(self) -> list[float]:
        """Each kept box multiplies the threshold by `eta`, for as long as it is above a half."""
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
