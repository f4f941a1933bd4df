"""The decoders of YOLO: Darknet's heads, and the detection layers of its Caffe ports."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from netc.ir.dims import Dim, Shape
from netc.ir.op import Op, Trait
from netc.ir.ops.activation import Clip, Power
from netc.ir.ops.boxes import grid, halves, joined, kept_rows, no_detections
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
    """Decodes a map [N, H, W, anchors * (5 + classes)] into [N, H * W * anchors, 5 + classes].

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

    def infer(self, x: Tensor) -> Tensor:
        batch, height, width, channels = x.shape
        count = len(self.anchors)
        return x.shaped(batch, height * width * count, channels // count)

    def decompose(self, x: Value) -> Value:
        boxes, objectness, scores = self.parts(x)
        if self.scores != "raw":
            scores = (Softmax(3) if self.scores == "softmax" else Sigmoid())(scores)
        return joined(boxes, objectness, objectness * scores).reshape(*self.infer(x.type).shape)

    def parts(self, x: Value) -> tuple[Value, Value, Value]:
        """The boxes, their objectness and the raw scores, each [N, H * W, anchors, ...]."""
        graph, (batch, height, width, channels) = x.graph, x.shape
        columns = channels // len(self.anchors)
        x = x.reshape(batch, height * width, len(self.anchors), columns)
        offset, growth, objectness = x.slice(3, 0, 2), x.slice(3, 2, 4), x.slice(3, 4, 5)
        if self.squashed:
            growth = growth * growth * 4
        else:
            offset, growth, objectness = Sigmoid()(offset), Exp()(growth), Sigmoid()(objectness)
        offset = Power(scale=self.stretch, shift=(1 - self.stretch) / 2)(offset)
        cells, _ = halves(grid(graph.arange(width), graph.arange(height)))
        map_size, image_size = (
            joined(*(graph.constant(n).reshape(1) for n in pair))
            for pair in ((width, height), self.extent)
        )
        size = growth * (np.array(self.anchors) / image_size)
        return joined((offset + cells) / map_size, size), objectness, x.slice(3, 5, columns)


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

    def _decode(self, x: Value, anchors: Anchors) -> Value:
        """A row (class, score, centre x, centre y, width, height) for each box."""
        batch, _, height, width = x.shape
        head = YoloHead(anchors, (width, height))
        boxes, objectness, logits = head.parts(x.transpose(0, 2, 3, 1))
        best, label = TopK(1).apply(Softmax(3)(logits) if self.softmax else logits)
        score = objectness * (best if self.softmax else Sigmoid()(best))
        rows = joined(label.cast(x.dtype), score, boxes)
        return rows.reshape(batch * height * width * len(anchors), 6)
