"""Boxes as the rows of a detector's output, and their matching by overlap."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from netc.ir import Array
from netc.tools.verify.difference import Difference
from netc.tools.verify.tasks.task import Agreement

_SAME_OBJECT = 0.5  # the overlap from which two boxes match, as in PASCAL VOC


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


def rows_of(output: Array) -> Array:
    """A detector's output as rows of 7, without its padding and placeholders."""
    rows = np.asarray(output, np.float64).reshape(-1, 7)
    return rows[~(rows[:, 1] < 0)]


class Matching(NamedTuple):
    """The boxes of two runs. `same` and `moved` are [2, pairs, 7], the source's first."""

    same: Array
    moved: Array
    missed: Array
    added: Array

    @classmethod
    def of(cls, ours: Array, theirs: Array, tolerance: float) -> Matching:
        (i, j), (moved_i, moved_j) = match(ours, theirs, tolerance)
        return cls(
            np.stack([ours[i], theirs[j]]),
            np.stack([ours[moved_i], theirs[moved_j]]),
            np.delete(ours, [*i, *moved_i], 0),
            np.delete(theirs, [*j, *moved_j], 0),
        )

    def agreement(self) -> Agreement:
        (ours, theirs), moved = self.same, self.moved.shape[1]
        counts = Counter(
            boxes=len(ours) + moved + len(self.missed),
            matched=len(ours),
            moved=moved,
            missed=len(self.missed),
            added=len(self.added),
        )
        with np.errstate(invalid="ignore"):
            gaps = np.nan_to_num(np.abs(ours - theirs)).max(0, initial=0)
        largest = {"shift": float(gaps[3:].max()), "score_change": float(gaps[2])}
        error = float(distance(ours, theirs).max(initial=0))
        return Agreement(counts, largest, gap=Difference(error))


def figures(agreement: Agreement) -> str:
    """A `Matching`'s counts in words."""
    counts = agreement.counts
    if not (counts["boxes"] or counts["added"]):
        return "no boxes"
    parts = [f"{counts['matched']:,} of {counts['boxes']:,} boxes match"]
    if counts["matched"]:
        parts.append(f"largest shift {agreement.largest['shift']:.2g}")
    parts += [f"{counts[way]:,} {way}" for way in ("missed", "added", "moved") if counts[way]]
    return ", ".join(parts)


def match(ours: Array, theirs: Array, tolerance: float) -> tuple[Array, Array]:
    """Pairs the boxes, the closest first and each at most once.

    Returns the row numbers, as [2, pairs], of the pairs within the tolerance and of the others.
    """
    candidates = []
    for i, box in enumerate(ours):
        distances = distance(theirs, box)
        meets = overlap(theirs, box) >= _SAME_OBJECT if _area(box) else distances <= tolerance
        meets &= (theirs[:, :2] == box[:2]).all(1)
        candidates += [(distances[j], i, j) for j in np.flatnonzero(meets).tolist()]
    same: list[tuple[int, int]] = []
    moved: list[tuple[int, int]] = []
    our_taken, their_taken = set(), set()
    for gap, i, j in sorted(candidates):
        if i not in our_taken and j not in their_taken:
            (same if gap <= tolerance else moved).append((i, j))
            our_taken.add(i)
            their_taken.add(j)
    return np.array(same, np.intp).reshape(-1, 2).T, np.array(moved, np.intp).reshape(-1, 2).T


def distance(a: Array, b: Array) -> Array:
    """The largest difference in the score or a corner. Corners in pixels count as shares."""
    with np.errstate(invalid="ignore"):
        gaps = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.abs(a - b))
    gaps = np.where(np.isnan(gaps), np.inf, gaps)
    sizes = np.nan_to_num(np.minimum(np.abs(a), np.abs(b)), posinf=0).clip(1)
    return np.asarray(
        np.maximum(gaps[..., 2] / sizes[..., 2], gaps[..., 3:].max(-1) / sizes[..., 3:].max(-1))
    )


def _area(rows: Array) -> Array:
    """Each box's area, or 0 for one that is inside out or not finite."""
    with np.errstate(invalid="ignore"):
        area = np.maximum(rows[..., -2:] - rows[..., -4:-2], 0).prod(-1)
    return np.where(np.isfinite(area), area, 0)


def overlap(rows: Array, box: Array) -> Array:
    low, high = np.maximum(rows[:, 3:5], box[3:5]), np.minimum(rows[:, 5:], box[5:])
    shared = _area(np.hstack([low, high]))
    return np.asarray(shared / np.maximum(_area(rows) + _area(box) - shared, 1e-30))
