"""The decoders of YOLO: Darknet's heads, and the detection layers of its Caffe ports."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from netc.ir.dims import Dim, Shape, product
from netc.ir.op import Op, Trait
from netc.ir.ops.activation import Clip, Power
from netc.ir.ops.boxes import corners, grid, halves, joined, kept_rows, no_detections
from netc.ir.ops.elementwise import Exp, Sigmoid
from netc.ir.ops.indexing import NonMaxSuppression, Take, TopK
from netc.ir.ops.reduction import Softmax
from netc.ir.ops.shape import Concat, Pad
from netc.ir.types import DType, Tensor, expect_rank, expect_shape

if TYPE_CHECKING:
    from netc.ir.graph import Value

Anchors: TypeAlias = tuple[tuple[float, float], ...]  # (width, height) pairs


@dataclass(frozen=True)
class YoloHead(Op):
    """Decodes a map [N, anchors * (5 + classes), H, W] into [N, H * W * anchors, 5 + classes].

    A row is the centre x and y, the width and the height, all as shares of the image, then the
    objectness, and then each class's score times the objectness.
    """

    anchors: Anchors
    extent: Shape  # the image's width and height in the units of the anchors
    scores: Literal["sigmoid", "softmax", "raw"] = "sigmoid"
    stretch: float = 1.0  # how many cells a centre can range over
    # Scaled-YOLOv4: the map has been through a sigmoid already, and a size is 4 t^2, not e^t.
    squashed: bool = False

    traits = Trait.GIVES_INDICES
    sensitivity = ()

    def infer(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        count = len(self.anchors)
        return x.shaped(batch, height * width * count, channels // count)

    def decompose(self, x: Value) -> Value:
        boxes, objectness, scores = self.parts(x)
        return joined(boxes, objectness, objectness * scores).reshape(*self.infer(x.type).shape)

    def parts(self, x: Value) -> tuple[Value, Value, Value]:
        """The boxes, their objectness and the classes' scores, each [N, H * W, anchors, ...]."""
        graph, (batch, channels, height, width) = x.graph, x.shape
        shape = batch, height * width, len(self.anchors), channels // len(self.anchors)
        # The sigmoid takes the whole map, on which it is one fast kernel.
        raw, logistic = (
            each.transpose(0, 2, 3, 1).reshape(*shape)
            for each in (x, x if self.squashed else Sigmoid()(x))
        )
        offset = Power(scale=self.stretch, shift=(1 - self.stretch) / 2)(logistic.slice(3, 0, 2))
        growth = raw.slice(3, 2, 4)
        growth = growth * growth * 4 if self.squashed else Exp()(growth)
        cells, _ = halves(grid(graph.arange(width), graph.arange(height)))
        map_size, image_size = (
            joined(*(graph.constant(n).reshape(1) for n in pair))
            for pair in ((width, height), self.extent)
        )
        boxes = joined((offset + cells) / map_size, growth * (np.array(self.anchors) / image_size))
        scores = (logistic if self.scores == "sigmoid" else raw).slice(3, 5, shape[3])
        if self.scores == "softmax":
            rows = scores.reshape(product(shape[:3]), scores.shape[3])
            scores = Softmax(1)(rows).reshape(*scores.shape)
        return boxes, logistic.slice(3, 4, 5), scores


@dataclass(frozen=True)
class YoloOutput(Op):
    """Rows (0, class + 1, score, x1, y1, x2, y2) as [1, 1, count, 7], best first.

    Each operand is a map [N, anchors * (5 + classes), H, W], and has its (width, height) pairs in
    `anchors`, in cells. One NMS runs over all classes and images, so a box keeps only its best
    class. Without a detection, the rows are SSD's placeholders.
    """

    count: Dim
    classes: int
    anchors: tuple[Anchors, ...]
    min_score: float  # exclusive, as is `max_overlap`
    max_overlap: float
    softmax: bool = False  # over the classes, where YOLOv3 has sigmoids
    unsorted: bool = False  # the first port: boxes meet in the order of the map, and clipped to it
    centred: bool = False  # its rows: (0, class, score, centre x, centre y, width, height)

    traits = Trait.GIVES_INDICES
    sensitivity = ()  # of boxes with equal scores, any may be chosen

    def infer(self, *maps: Tensor) -> Tensor:
        for x, anchors in zip(maps, self.anchors, strict=True):
            expect_rank(x.shape, 4)
            wanted = maps[0].shape[0], len(anchors) * (5 + self.classes), *x.shape[2:]
            expect_shape(x.shape, wanted, "a map")
        return maps[0].shaped(1, 1, self.count, 7)

    def decompose(self, *maps: Value) -> Value:
        table, kept = self.candidates(*maps)
        placeholders = no_detections(table.graph.arange(maps[0].shape[0]))
        rows = kept_rows(table.reshape(*table.shape[1:]), kept, placeholders, self.count)
        return rows.reshape(1, 1, self.count, 7)

    def head(self, index: int, x: Value) -> YoloHead:
        """The decoder of its operand number `index`, which is `x`."""
        scores: Literal["softmax", "sigmoid"] = "softmax" if self.softmax else "sigmoid"
        return YoloHead(self.anchors[index], x.shape[:1:-1], scores)

    def candidates(self, *maps: Value) -> tuple[Value, Value]:
        """The rows that could be detections, [1, M, 7], and 1 for those that are, [1, M]."""
        table = Concat(0)(*(_best_classes(self.head(i, x), x) for i, x in enumerate(maps)))
        total = table.shape[0]
        table = table if self.unsorted else _best_first(table)
        labels, scores, boxes = table.slice(1, 0, 1), table.slice(1, 1, 2), table.slice(1, 2, 6)
        boxes = corners(boxes)
        rivals = (Clip(0.0, 1.0)(boxes) if self.unsorted else boxes).reshape(1, total, 4)
        is_likely = scores.reshape(1, total) > self.min_score
        kept = NonMaxSuppression(self.max_overlap)(rivals, is_likely).cast(DType.FLOAT32)
        if not self.centred:
            table = joined(labels + 1, scores, boxes)
            if self.unsorted:
                both = _best_first(joined(table, kept.reshape(total, 1)))
                table, kept = both.slice(1, 0, 6), both.slice(1, 6, 7).reshape(1, total)
        return Pad(((1, 0),))(table).reshape(1, total, 7), kept


def _best_classes(head: YoloHead, x: Value) -> Value:
    """A row (class, score, centre x, centre y, width, height) for each box."""
    boxes, objectness, scores = head.parts(x)
    best, label = TopK(1).apply(scores)
    return joined(label.cast(x.dtype), objectness * best, boxes).reshape(best.type.size, 6)


def _best_first(table: Value) -> Value:
    """Sorts rows by their second column."""
    _, order = TopK(table.shape[0]).apply(table.slice(1, 1, 2).reshape(table.shape[0]))
    return Take(0)(table, order)
