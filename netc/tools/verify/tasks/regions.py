"""Boxes that are compared as numbers, and also matched for the record.

They are region proposals, and the boxes of a decoder that leaves the suppression to its caller.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from netc.ir import Array, Graph, Value, ops
from netc.passes.edits.detections import DecodedBoxes
from netc.tools.verify.tasks.boxes import Matching, figures, rows_of
from netc.tools.verify.tasks.task import Agreement, Task

_LEAST_SCORE = 0.25  # of a decoded box that counts
_MOST_BOXES = 300


def regions_of(graph: Graph) -> Iterator[Task]:
    names = {value: name for name, value in graph.outputs.items()}
    for node in graph.operations:
        value = node.outputs[0]
        match node.op:
            case ops.Proposal() | ops.BoxOutput() | ops.BoxGroupOutput():
                yield Regions(names.get(value, value.name), value)
            case ops.YoloOutput(unsorted=True):
                yield Regions(names.get(value, value.name), value)
            case ops.YoloHead() | ops.TextProposal() | DecodedBoxes():
                yield Candidates(names.get(value, value.name), value)


class Regions(Task):
    """Rows that the decoder chose, so that two runs may have them in another order."""

    kind = "detector"

    @property
    def is_discrete(self) -> bool:
        return False

    @property
    def evidence(self) -> tuple[Value, ...]:
        return self.output.node.outputs

    def compare(self, found: Array, source: Mapping[Value, Array], tolerance: float) -> Agreement:
        expected = source[self.output]
        if not self._fits(found, expected):
            return Agreement().unjudged()
        ours, theirs = (self._rows(x, source) for x in (expected, found))
        return Matching.of(ours, theirs, tolerance).agreement().unjudged()

    def _fits(self, found: Array, expected: Array) -> bool:
        return found.shape[-1:] == expected.shape[-1:]

    def _rows(self, array: Array, source: Mapping[Value, Array]) -> Array:
        if isinstance(self.output.node.op, ops.YoloOutput):
            rows = rows_of(array)
            return np.hstack([rows[:, :3], _corners(rows[:, 3:])])
        rois = array.reshape(-1, 5).astype(np.float64)
        return np.insert(rois, [1, 1], [0, 1], axis=1)

    def _figures(self, agreement: Agreement) -> str:
        return figures(agreement)


class Candidates(Regions):
    """A box for each anchor. Those that the source scores best are matched."""

    def _fits(self, found: Array, expected: Array) -> bool:
        return found.shape == expected.shape

    def _rows(self, array: Array, source: Mapping[Value, Array]) -> Array:
        op, scores = self.output.node.op, source[self.evidence[-1]]
        if isinstance(op, ops.YoloHead):
            array, scores = _corners(array[..., :4]), scores[..., 5:]
        elif isinstance(op, DecodedBoxes):
            scores = scores * (np.arange(scores.shape[2]) != op.detector.background)
        else:
            array, scores = array[None], scores[None]
        places = np.argwhere(scores > _LEAST_SCORE)
        places = places[np.argsort(-scores[tuple(places.T)], kind="stable")[:_MOST_BOXES]]
        image, anchor, label = places.T
        corners = array[image, anchor, label] if array.ndim == 4 else array[image, anchor]
        return np.column_stack([image, label, scores[image, anchor, label], corners])


def _corners(boxes: Array) -> Array:
    """Converts each box's centre and size to its corners."""
    centre, size = boxes[..., :2], boxes[..., 2:]
    return np.concatenate([centre - size / 2, centre + size / 2], -1)
