"""The decoders of the Caffe ports of YOLOv2 and YOLOv3."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from netc.ir.dims import Dim
from netc.ir.op import Op, Trait
from netc.ir.ops.activation import Clip
from netc.ir.ops.boxes import grid, halves, joined, kept_rows, no_detections
from netc.ir.ops.elementwise import Exp, Sigmoid
from netc.ir.ops.indexing import NonMaxSuppression, Take, TopK
from netc.ir.ops.reduction import Softmax
from netc.ir.ops.shape import Concat, Pad
from netc.ir.types import DType, Tensor, expect_rank, expect_shape

if TYPE_CHECKING:
    from netc.ir.graph import Value


@dataclass(frozen=True)
class YoloOutput(Op):
    """Rows (0, class + 1, score, x1, y1, x2, y2) as [1, 1, count, 7], best first.

    Each operand is a map [N, anchors * (5 + classes), H, W], and has its (width, height) pairs in
    `anchors`, in cells. One NMS runs over all classes and images, so a box keeps only its best
    class. Without a detection, the rows are SSD's placeholders.
    """

    count: Dim
    classes: int
    anchors: tuple[tuple[tuple[float, float], ...], ...]
    min_score: float  # exclusive, as is `max_overlap`
    max_overlap: float
    softmax: bool = False  # over the classes, where YOLOv3 has sigmoids
    # The first port: boxes meet in the order of the map and clipped to it, and a row is
    # (0, class, score, centre x, centre y, width, height).
    unsorted: bool = False

    traits = Trait.GIVES_INDICES
    sensitivity = ()  # of boxes with equal scores, any may be chosen

    def infer(self, *maps: Tensor) -> Tensor:
        for x, anchors in zip(maps, self.anchors, strict=True):
            expect_rank(x.shape, 4)
            wanted = maps[0].shape[0], len(anchors) * (5 + self.classes), *x.shape[2:]
            expect_shape(x.shape, wanted, "a map")
        return maps[0].shaped(1, 1, self.count, 7)

    def decompose(self, *maps: Value) -> Value:
        table = Concat(0)(*map(self._decode, maps, self.anchors))
        total = table.shape[0]
        if not self.unsorted:
            _, order = TopK(total).apply(table.slice(1, 1, 2).reshape(total))
            table = Take(0)(table, order)
        labels, scores = table.slice(1, 0, 1), table.slice(1, 1, 2)
        centre, size = halves(table.slice(1, 2, 6))
        boxes = joined(centre - size * 0.5, centre + size * 0.5)
        if self.unsorted:
            boxes = Clip(0.0, 1.0)(boxes)
        else:
            table = joined(labels + 1, scores, boxes)
        candidates = scores.reshape(1, total) > self.min_score
        kept = NonMaxSuppression(self.max_overlap)(boxes.reshape(1, total, 4), candidates)
        placeholders = no_detections(table.graph.arange(maps[0].shape[0]))
        rows = kept_rows(Pad(((1, 0),))(table), kept.cast(DType.FLOAT32), placeholders, self.count)
        return rows.reshape(1, 1, self.count, 7)

    def _decode(self, x: Value, anchors: tuple[tuple[float, float], ...]) -> Value:
        """A row (class, score, centre x, centre y, width, height) for each box."""
        graph, (batch, _, height, width) = x.graph, x.shape
        x = x.transpose(0, 2, 3, 1).reshape(batch, height * width, len(anchors), 5 + self.classes)
        extent = joined(*(graph.constant(n).reshape(1) for n in (width, height)))
        cells, _ = halves(grid(graph.arange(width), graph.arange(height)))
        centre = (Sigmoid()(x.slice(3, 0, 2)) + cells) / extent
        size = Exp()(x.slice(3, 2, 4)) * np.array(anchors) / extent
        logits = x.slice(3, 5, 5 + self.classes)
        best, label = TopK(1).apply(Softmax(3)(logits) if self.softmax else logits)
        score = Sigmoid()(x.slice(3, 4, 5)) * (best if self.softmax else Sigmoid()(best))
        rows = joined(label.cast(x.dtype), score, centre, size)
        return rows.reshape(batch * height * width * len(anchors), 6)
