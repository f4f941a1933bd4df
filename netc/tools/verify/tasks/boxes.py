"""Boxes as the rows of a detector's output, and their matching by overlap."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from netc.ir import Array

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
    """Without padding, and without the row that stands for "nothing found"."""
    rows = np.asarray(output, np.float64).reshape(-1, 7)
    return rows[~(rows[:, 1] < 0)]


def match(ours: Array, theirs: Array, tolerance: float) -> tuple[Array, Array]:
    """The row numbers, as [2, pairs], of the pairs within the tolerance and of those that moved.

    The closest go first, and each box is in one pair at most.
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
    """0 for a box that is inside out or not finite."""
    with np.errstate(invalid="ignore"):
        area = np.maximum(rows[..., -2:] - rows[..., -4:-2], 0).prod(-1)
    return np.where(np.isfinite(area), area, 0)


def overlap(rows: Array, box: Array) -> Array:
    low, high = np.maximum(rows[:, 3:5], box[3:5]), np.minimum(rows[:, 5:], box[5:])
    shared = _area(np.hstack([low, high]))
    return np.asarray(shared / np.maximum(_area(rows) + _area(box) - shared, 1e-30))
