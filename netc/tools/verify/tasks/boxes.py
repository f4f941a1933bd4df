"""A detector's output, whose boxes are matched by their overlap.

A box that only one run has is a near-tie if the source's own scores and overlaps, moved a little,
would let suppression or one of its limits decide the other way.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from netc.ir import Array, Value, interpreter, ops
from netc.ir.types import FLT_MAX, describe
from netc.tools.verify.difference import Difference
from netc.tools.verify.tasks.task import Agreement, Task, tie_margin

_SAME_OBJECT = 0.5  # the overlap from which two boxes match, as in PASCAL VOC
_SMALL_SCORE = 0.2  # below this a probability's error shrinks with it, and so does the margin


class Box(NamedTuple):
    image: float
    label: float
    score: float
    x1: float
    y1: float
    x2: float
    y2: float

    def __str__(self) -> str:
        corners = ", ".join(f"{x:.3f}" for x in self[3:])
        return f"the box of class {self.label:g} and score {self.score:.3g} at ({corners})"


class Detector(Task):
    kind = "detector"

    def compare(self, found: Array, source: Mapping[Value, Array], tolerance: float) -> Agreement:
        if found.shape[-1:] != (7,):
            detail = f"the shape is {describe(found.shape)}, expected rows of 7"
            return Agreement(changed=1, gap=Difference(math.inf, detail), worst_change=detail)
        ours, theirs = rows_of(source[self.output]), rows_of(found)
        (i, j), (moved_i, moved_j) = match(ours, theirs, tolerance)
        missed, added = np.delete(ours, [*i, *moved_i], 0), np.delete(theirs, [*j, *moved_j], 0)
        counts = Counter(
            boxes=len(ours),
            matched=len(i),
            moved=len(moved_i),
            missed=len(missed),
            added=len(added),
        )
        gaps = np.nan_to_num(np.abs(ours[i] - theirs[j])).max(0, initial=0)
        largest = {"shift": float(gaps[3:].max()), "score_change": float(gaps[2])}
        error = float(_distance(ours[i], theirs[j]).max(initial=0))
        agreement = Agreement(counts, largest, gap=Difference(error))
        if len(i) == len(ours) == len(theirs):
            return agreement

        op, operands = self.output.node.op, [source[value] for value in self.evidence]
        assert isinstance(op, ops.DetectionOutput)
        ties = _Ties(op, operands, theirs, tolerance)
        # The size of a fault is how far the box moved, or the score of one that came or went.
        faults = [
            (float(_distance(a, b)), f"{Box(*a)} became {Box(*b)}")
            for a, b in zip(ours[moved_i], theirs[moved_j], strict=True)
            if not (ties.may_drop(a) and ties.may_keep(b))
        ]
        faults += [(abs(a[2]), f"{Box(*a)} is missed") for a in missed if not ties.may_drop(a)]
        faults += [(abs(b[2]), f"{Box(*b)} is added") for b in added if not ties.may_keep(b)]
        agreement.changed = len(faults)
        agreement.near_ties = len(moved_i) + len(missed) + len(added) - len(faults)
        if faults:
            size, agreement.worst_change = max(faults)
            agreement.gap = Difference(max(error, float(size)), agreement.worst_change)
        return agreement

    def _figures(self, agreement: Agreement) -> str:
        counts = agreement.counts
        if not (counts["boxes"] or counts["added"]):
            return "no boxes"
        parts = [f"{counts['matched']:,} of {counts['boxes']:,} boxes match"]
        if counts["matched"]:
            parts.append(f"largest shift {agreement.largest['shift']:.2g}")
        parts += [f"{counts[way]:,} {way}" for way in ("missed", "added", "moved") if counts[way]]
        return ", ".join(parts)


def rows_of(output: Array) -> Array:
    """Without padding, and without the row that stands for "nothing found"."""
    rows = np.asarray(output, np.float64).reshape(-1, 7)
    return rows[~(rows[:, 1] < 0)]


class _Ties:
    """Whether `kept` could be the source's answer, were its scores and overlaps a little off."""

    def __init__(
        self, op: ops.DetectionOutput, operands: list[Array], kept: Array, tolerance: float
    ) -> None:
        self.op, self.kept, self.tolerance = op, kept, tolerance
        self.margin = tie_margin(tolerance)
        unsuppressed = replace(
            op,
            nms_threshold=1.0,
            eta=1.0,
            min_score=max(op.min_score - self._slack(op.min_score), -FLT_MAX),
            top_k=op.top_k and 2 * op.top_k,
            keep_top_k=None,
        )
        self.candidates = rows_of(interpreter.evaluate(unsuppressed, operands)[0])

    def may_keep(self, box: Array) -> bool:
        """It is one of the source's candidates, and breaks none of the rules."""
        rivals = _alike(self.candidates, box)
        twins = rivals[_distance(rivals, box) <= self.tolerance]
        others = _alike(self.kept, box)
        crowd = _overlap(others, box) > self.op.nms_threshold + self.margin
        return bool(
            len(twins)
            and twins[:, 2].max() >= self._cut(box) - self._slack(box[2])
            and crowd.sum() <= 1  # itself
            and len(self._of_image(box)) <= (self.op.keep_top_k or math.inf)
        )

    def may_drop(self, box: Array) -> bool:
        """It is at the edge of a limit, or a box that is about as good covers it."""
        score = box[2] - self._slack(box[2])
        kept = self._of_image(box)
        if score <= self._cut(box):
            return True
        if len(kept) == self.op.keep_top_k and score <= kept[:, 2].min():
            return True
        threshold = self.op.nms_threshold
        if self.op.eta < 1:  # it shrinks for as long as it is above a half
            threshold = min(threshold, self.op.eta / 2)
        others = _alike(kept, box)
        return bool((_overlap(others[others[:, 2] >= score], box) > threshold - self.margin).any())

    def _cut(self, box: Array) -> float:
        """The score that a box of this class needs, to be considered at all."""
        scores = np.sort(_alike(self.candidates, box)[:, 2])
        if self.op.top_k and len(scores) > self.op.top_k:
            return max(self.op.min_score, float(scores[-self.op.top_k]))
        return self.op.min_score

    def _slack(self, score: float) -> float:
        return self.margin * max(min(abs(score) / _SMALL_SCORE, 1), abs(score))

    def _of_image(self, box: Array) -> Array:
        rows: Array = self.kept[self.kept[:, 0] == box[0]]
        return rows


def match(ours: Array, theirs: Array, tolerance: float) -> tuple[Array, Array]:
    """The row numbers, as [2, pairs], of the pairs within the tolerance and of those that moved.

    The closest go first, and each box is in one pair at most.
    """
    candidates = []
    for i, box in enumerate(ours):
        distances = _distance(theirs, box)
        meets = _overlap(theirs, box) >= _SAME_OBJECT if _area(box) else distances <= tolerance
        meets &= (theirs[:, :2] == box[:2]).all(1)
        candidates += [(distances[j], i, j) for j in np.flatnonzero(meets).tolist()]
    same: list[tuple[int, int]] = []
    moved: list[tuple[int, int]] = []
    our_taken, their_taken = set(), set()
    for distance, i, j in sorted(candidates):
        if i not in our_taken and j not in their_taken:
            (same if distance <= tolerance else moved).append((i, j))
            our_taken.add(i)
            their_taken.add(j)
    return np.array(same, np.intp).reshape(-1, 2).T, np.array(moved, np.intp).reshape(-1, 2).T


def _alike(rows: Array, box: Array) -> Array:
    """Those of the same image and class."""
    alike: Array = rows[(rows[:, :2] == box[:2]).all(1)]
    return alike


def _distance(a: Array, b: Array) -> Array:
    """The largest difference in the score or a corner, as a share of the image or of the value."""
    a, b = a[..., 2:], b[..., 2:]
    with np.errstate(invalid="ignore"):
        gaps = np.abs(a - b) / np.maximum(np.minimum(np.abs(a), np.abs(b)), 1)
    gaps = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, gaps)
    return np.asarray(np.where(np.isnan(gaps), np.inf, gaps).max(-1))


def _area(rows: Array) -> Array:
    """0 for a box that is inside out or not finite."""
    with np.errstate(invalid="ignore"):
        area = np.maximum(rows[..., -2:] - rows[..., -4:-2], 0).prod(-1)
    return np.where(np.isfinite(area), area, 0)


def _overlap(rows: Array, box: Array) -> Array:
    low, high = np.maximum(rows[:, 3:5], box[3:5]), np.minimum(rows[:, 5:], box[5:])
    shared = _area(np.hstack([low, high]))
    return np.asarray(shared / np.maximum(_area(rows) + _area(box) - shared, 1e-30))
