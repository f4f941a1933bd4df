"""Finding and reading text: CTPN's proposals and the greedy decoder of CTC."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from netc.ir.op import Op, Sensitivity, Trait
from netc.ir.ops.boxes import grid, joined
from netc.ir.ops.elementwise import Equal, Exp, Max, Min, Where
from netc.ir.ops.indexing import Gather, Take, TopK
from netc.ir.ops.shape import Pad
from netc.ir.types import DType, ShapeError, describe, expect_rank, expect_shape

if TYPE_CHECKING:
    from netc.ir.graph import Value


@dataclass(frozen=True)
class GreedyDecode(Op):
    """The best labels of `scores` [T, N, C] as [N, T]: without `blank`, and filled up with -1.

    With `indicators` [T, N], a sequence ends before the first step after 0 at which they are 0.
    """

    blank: int
    merges_repeats: bool = True

    traits = Trait.GIVES_INDICES
    sensitivity = (Sensitivity.ZEROS,)

    def decompose(self, scores: Value, indicators: Value | None = None) -> Value:
        expect_rank(scores.shape, 3)
        steps, batch, _ = scores.shape
        _, best = TopK(1).apply(scores)
        labels = best.cast(DType.FLOAT32).reshape(steps, batch).transpose(1, 0)
        is_dropped = Equal()(labels, self.blank)
        if self.merges_repeats:
            previous = Pad(((1, 0),), -1.0)(labels).slice(1, 0, steps)
            is_dropped = is_dropped | Equal()(labels, previous)
        if indicators is not None:
            step = scores.graph.arange(steps)
            is_end = Equal()(indicators.transpose(1, 0), 0) & (step > 0)
            most_left, _ = TopK(1).apply(Where()(is_end, steps - step, 0))
            is_dropped = is_dropped | ~(steps - step > most_left)
        ranks, order = TopK(steps).apply(Where()(is_dropped, 0, steps - scores.graph.arange(steps)))
        return Where()(ranks > 0, Gather()(labels, order), -1)


@dataclass(frozen=True)
class TextProposal(Op):
    """Every anchor of every cell, moved only up or down, as [count, 4], and its score [count, 1].

    The operands are those of `Proposal`, with two deltas for each anchor.
    """

    anchors: tuple[tuple[float, ...], ...]
    stride: int

    traits = Trait.GIVES_INDICES
    index_operands = (2,)
    sensitivity = ()  # of boxes with equal scores, any may be chosen

    def decompose(self, scores: Value, deltas: Value, info: Value) -> tuple[Value, Value]:
        expect_rank(scores.shape, 4, "the map of scores")
        graph, kinds, (height, width) = scores.graph, len(self.anchors), scores.shape[2:]
        expect_shape(scores.shape, (1, 2 * kinds, height, width), "the map of scores")
        expect_shape(deltas.shape, scores.shape, "the map of deltas")
        if not isinstance(facts := info.type.size, int) or facts < 2:
            raise ShapeError(f"the image info needs 2 numbers, not {describe(info.shape)}")
        count = height * width * kinds

        cells = grid(*(graph.arange(n) * self.stride for n in (width, height)))
        anchors = (cells + np.array(self.anchors)).reshape(count, 4)
        left, top, right, bottom = (anchors.slice(1, i, i + 1) for i in range(4))
        deltas = deltas.transpose(0, 2, 3, 1).reshape(count, 2)
        size = bottom - top + 1
        grown = Exp()(deltas.slice(1, 1, 2)) * size
        top = deltas.slice(1, 0, 1) * size + (top + bottom) * 0.5 - grown * 0.5
        last = Take(0)(info.reshape(facts), graph.constant([1, 0, 1, 0], DType.INT64)) - 1
        boxes = Max()(Min()(joined(left, top, right, top + grown), last), 0)
        return boxes, scores.slice(1, kinds, 2 * kinds).transpose(0, 2, 3, 1).reshape(count, 1)
