"""An output that holds a detector's boxes, in no order that matters."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from netc.ir import Array, Value, ops
from netc.ir.types import describe
from netc.tools.verify.difference import Difference
from netc.tools.verify.tasks.boxes import Box, distance, match, rows_of
from netc.tools.verify.tasks.suppression import Suppressing, Ties
from netc.tools.verify.tasks.task import Agreement, Task, first_image

_SMALL_BOX = 0.01


class Detector(Task):
    kind = "detector"

    @property
    def op(self) -> Suppressing:
        assert isinstance(self.output.node.op, Suppressing)
        return self.output.node.op

    @property
    def labels(self) -> list[int]:
        """Those that a box can have."""
        if isinstance(self.op, ops.YoloOutput):
            return list(range(1, self.op.classes + 1))
        return [label for label in range(self.op.classes) if label != self.op.background]

    def extent(self, inputs: Mapping[str, Array]) -> tuple[int, int]:
        """The width and height of the image, in the units of the corners."""
        image = first_image(inputs)
        if isinstance(self.op, ops.DetectionOutput) and self.op.in_pixels and image is not None:
            return image.shape[1], image.shape[0]
        return 1, 1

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
        error = float(distance(ours[i], theirs[j]).max(initial=0))
        agreement = Agreement(counts, largest, gap=Difference(error))
        if len(i) == len(ours) == len(theirs):
            return agreement

        ties = Ties(self.op, [source[value] for value in self.evidence], theirs, tolerance)
        # The size of a fault is how far the box moved, or the score of one that came or went.
        faults = [
            (float(distance(a, b)), f"{Box(*a)} became {Box(*b)}")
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

    def shifts(
        self, found: Array, source: Mapping[Value, Array], tolerance: float, slack: float = 0
    ) -> list[Difference]:
        """How far beyond `slack` each box is from its nearest candidate, as a share of its size."""
        boxes = rows_of(found) if found.shape[-1:] == (7,) else np.zeros((0, 7))
        ties = Ties(self.op, [source[value] for value in self.evidence], boxes, tolerance)
        shifts = []
        for box in boxes[np.isfinite(boxes).all(1)]:
            candidates = ties.candidates(box)
            candidates = candidates[distance(candidates, box) <= tolerance]
            if candidates.size:  # any other box counts as added
                gaps = np.abs(candidates - box)[:, 3:].max(1)
                size = np.abs(box[5:] - box[3:5]).max() + _SMALL_BOX
                detail = f"{Box(*candidates[gaps.argmin()])} became {Box(*box)}"
                shifts.append(Difference(float(max(gaps.min() - slack, 0) / size), detail))
        return sorted(shifts)

    def _figures(self, agreement: Agreement) -> str:
        counts = agreement.counts
        if not (counts["boxes"] or counts["added"]):
            return "no boxes"
        parts = [f"{counts['matched']:,} of {counts['boxes']:,} boxes match"]
        if counts["matched"]:
            parts.append(f"largest shift {agreement.largest['shift']:.2g}")
        parts += [f"{counts[way]:,} {way}" for way in ("missed", "added", "moved") if counts[way]]
        return ", ".join(parts)
