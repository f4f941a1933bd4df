"""Tells whether a box that only one run has is a near-tie.

It is one if the source's own scores and overlaps, moved a little, would let non-maximum
suppression or one of its limits decide the other way.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from netc.ir import Array, Op, interpreter, ops
from netc.ir.dims import symbol
from netc.ir.types import FLT_MAX
from netc.tools.verify.difference import tie_margin
from netc.tools.verify.tasks.boxes import distance, overlap, rows_of

Suppressing: TypeAlias = ops.DetectionOutput | ops.YoloOutput

_SMALL_SCORE = 0.2  # below this a probability's error shrinks with it, and so does the margin
_LENIENT, _STRICT = -1, 1


class Ties:
    """`kept` are the rows that the build gave, where the source's `op` had these operands."""

    def __init__(
        self, op: Suppressing, operands: Sequence[Array], kept: Array, tolerance: float
    ) -> None:
        self.op, self.operands, self.kept, self.tolerance = op, operands, kept, tolerance
        self.margin = tie_margin(tolerance)
        self.top_k: int | None = None
        self.room = math.inf  # for the boxes of one image
        self.far_edge = np.zeros(7)
        if isinstance(op, ops.YoloOutput):
            self.overlaps = op.max_overlap, op.max_overlap
        else:
            # With `eta` the threshold shrinks for as long as it is above a half.
            lowest = min(op.nms_threshold, op.eta / 2) if op.eta < 1 else op.nms_threshold
            self.overlaps = lowest, op.nms_threshold
            self.top_k, self.room = op.top_k, op.keep_top_k or math.inf
            self.far_edge[5:] = op.in_pixels
        self._known: dict[tuple[int, float], Array] = {}

    def may_keep(self, box: Array) -> bool:
        """Whether the source has this box as a candidate, and a near-tie could keep it."""
        alike = self.candidates(box)
        scores = alike[distance(alike, box) <= self.tolerance, 2]
        crowd = self._overlaps(box, -math.inf) > self.overlaps[1] + self.margin
        return bool(
            (scores >= self._last_ranked(box) - self._slack(box[2])).any()
            and crowd.sum() <= 1  # itself
            and len(self._beside(box)) <= self.room
        )

    def may_drop(self, box: Array) -> bool:
        """Whether the box is at the edge of a limit, or covered by one that is about as good."""
        score, beside = box[2] - self._slack(box[2]), self._beside(box)
        return bool(
            not (self.candidates(box, _STRICT)[:, 3:] == box[3:]).all(1).any()
            or score <= self._last_ranked(box)
            or (len(beside) == self.room and score <= beside[:, 2].min())
            or (self._overlaps(box, score) > self.overlaps[0] - self.margin).any()
        )

    def candidates(self, box: Array, bias: int = _LENIENT) -> Array:
        """The source's boxes of this image and class before suppression, if ties go one way."""
        key = bias, box[1] if isinstance(self.op, ops.YoloOutput) else 0
        if key not in self._known:
            op, operands = self._unsuppressed(box[1], bias)
            self._known[key] = rows_of(interpreter.evaluate(op, operands)[0])
        return _alike(self._known[key], box)

    def _unsuppressed(self, label: float, bias: int) -> tuple[Op, Sequence[Array]]:
        def moved(threshold: float) -> float:
            return max(threshold + bias * self._slack(threshold), -FLT_MAX)

        op = self.op
        if isinstance(op, ops.YoloOutput):  # a box has only its best class, which may tie too
            maps = [x.copy() for x in self.operands]
            for x in maps:
                channel = np.arange(x.shape[1]) % (5 + op.classes)
                x[:, channel == 4 + label] -= bias * self.margin
            return replace(op, max_overlap=math.inf, min_score=moved(op.min_score)), maps
        return replace(
            ops.DetectionOutput(**op.attributes),  # without the padding of `--detections`
            count=symbol("candidates"),
            nms_threshold=1.0,
            eta=1.0,
            min_score=moved(op.min_score),
            min_objectness=moved(op.min_objectness),
            top_k=op.top_k and 2 * op.top_k,
            keep_top_k=None,
        ), self.operands

    def _overlaps(self, box: Array, least_score: float) -> Array:
        """Its overlaps with the kept boxes that could suppress it."""
        rivals = self.kept if isinstance(self.op, ops.YoloOutput) else _alike(self.kept, box)
        return overlap(rivals[rivals[:, 2] >= least_score] + self.far_edge, box + self.far_edge)

    def _last_ranked(self, box: Array) -> float:
        """The score that a box of this class needs, to be among the `top_k`."""
        scores = np.sort(self.candidates(box)[:, 2])
        return float(scores[-self.top_k]) if self.top_k and len(scores) > self.top_k else -math.inf

    def _beside(self, box: Array) -> Array:
        return np.asarray(self.kept[self.kept[:, 0] == box[0]])

    def _slack(self, score: float) -> float:
        return self.margin * max(min(abs(score) / _SMALL_SCORE, 1), abs(score))


def _alike(rows: Array, box: Array) -> Array:
    """The rows of the same image and class as `box`."""
    return np.asarray(rows[(rows[:, :2] == box[:2]).all(1)])
