"""An output that holds a detector's boxes, in no order that matters."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from netc.ir import Array, Value, ops
from netc.ir.types import describe
from netc.tools.verify.difference import Difference
from netc.tools.verify.tasks.boxes import Box, Matching, distance, figures, overlap, rows_of
from netc.tools.verify.tasks.suppression import Suppressing, Ties
from netc.tools.verify.tasks.task import Agreement, Task, first_image

_SMALL_BOX = 0.01  # added to a box's size, so that a point can move a little
_COVERS = 0.8  # of the overlap at which one box suppresses another


class Detector(Task):
    kind = "detector"

    @property
    def op(self) -> Suppressing:
        assert isinstance(self.output.node.op, Suppressing)
        return self.output.node.op

    @property
    def labels(self) -> list[int]:
        """The labels that a box can have."""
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
        theirs = rows_of(found)
        _, moved, missed, added = matching = Matching.of(
            rows_of(source[self.output]), theirs, tolerance
        )
        agreement = matching.agreement()
        if not (differing := moved.shape[1] + len(missed) + len(added)):
            return agreement

        ties = Ties(self.op, [source[value] for value in self.evidence], theirs, tolerance)
        # The size of a fault is how far the box moved, or the score of one that came or went.
        faults = [
            (float(distance(a, b)), f"{Box(*a)} became {Box(*b)}")
            for a, b in zip(*moved, strict=True)
            if not (ties.may_drop(a) and ties.may_keep(b))
        ]
        faults += [(abs(a[2]), f"{Box(*a)} is missed") for a in missed if not ties.may_drop(a)]
        faults += [(abs(b[2]), f"{Box(*b)} is added") for b in added if not ties.may_keep(b)]
        agreement.changed = len(faults)
        agreement.near_ties = differing - len(faults)
        if faults:
            size, agreement.worst_change = max(faults)
            agreement.gap = max(
                agreement.gap or Difference(0), Difference(float(size), agreement.worst_change)
            )
        return agreement

    def squares(self, found: Array, source: Mapping[Value, Array]) -> Array:
        """Takes for each box's error how far it outscores the other run's boxes at its place."""
        if found.shape[-1:] != (7,) or np.isnan(found).any():
            return np.array([math.inf, 0])
        ours, theirs = rows_of(source[self.output]), rows_of(found)
        # A box that only just made the list is no great loss.
        is_cut = len(ours) >= (getattr(self.op, "keep_top_k", None) or math.inf)
        least = ours[:, 2].min() if is_cut else max(self.op.min_score, 0)
        limit = (
            self.op.max_overlap if isinstance(self.op, ops.YoloOutput) else self.op.nms_threshold
        )
        noise = 0.0
        for boxes, others in ((ours, theirs), (theirs, ours)):
            for box in boxes:
                alike = others[(others[:, :2] == box[:2]).all(1)]
                is_near = overlap(alike, box) >= _COVERS * min(limit, 0.5)
                is_near |= distance(alike, box) < _SMALL_BOX
                noise += max(box[2] - alike[is_near, 2].max(initial=least), 0) ** 2
        # The 1 stands for the background, so that a sample with only weak boxes weighs little.
        return np.array([noise, np.square(ours[:, 2]).sum() + 1])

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
        return figures(agreement)
