"""Measures how far an 8-bit graph is from its float graph.

Each decision in the 8-bit graph is counted and then replaced by the float graph's, so that what
follows it, as a second stage follows its proposals, can be compared element by element.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import numpy as np

from netc.ir import Array, Graph, Op, Value, interpreter, ops
from netc.ir.types import FLT_MIN
from netc.passes.quantize.conversion import Conversion
from netc.passes.quantize.placement import is_decision, joined_heads, judged_values

_HEAD_ALLOWANCE = 2.0  # times the limit; the error of the whole says little of a small part
_CONFIDENT = 0.5  # the score of a box that counts
_SAME_BOX = 0.2  # how far a corner may move, as a share of the box's side


class Errors:
    """The sums over the samples so far, with an element for each judged value."""

    def __init__(self, graph: Graph) -> None:
        outputs = dict.fromkeys(judged_values(graph), 1.0)
        self._allowances = dict.fromkeys(joined_heads(graph), _HEAD_ALLOWANCE) | outputs
        self.graph, self.judged = graph, list(self._allowances)
        self._signal, self._noise = np.zeros(len(self.judged)), np.zeros(len(self.judged))
        self._decisions = [
            value
            for node in graph.nodes
            if is_decision(node) or isinstance(node.op, ops.Softmax)
            for value in node.outputs
        ]
        self._made, self._kept = Counter[str](), Counter[str]()

    @property
    def relative(self) -> Array:
        """The L2 norm of the difference over that of the float value."""
        return np.sqrt(self._noise / np.maximum(self._signal, FLT_MIN))

    @property
    def worst(self) -> tuple[float, str]:
        """The error and the name of the worst output."""
        errors = zip(self.relative.tolist(), self._allowances.items(), strict=True)
        return max(((error, x.name) for error, (x, times) in errors if times == 1), default=(0, ""))

    def over(self, max_error: float) -> Array:
        """Each error as a multiple of what it may be."""
        return np.asarray(self.relative / max_error / list(self._allowances.values()))

    @property
    def decisions(self) -> list[str]:
        return [
            f"{100 * self._kept[what] / n:.4g}% of the {what}"
            for what, n in self._made.items()
            if n
        ]

    def add(self, conversion: Conversion, inputs: Mapping[str, Array]) -> None:
        """Runs both graphs on one sample."""
        wanted = {*self.judged, *self._decisions}
        expected = {x: array for x, array in interpreter.trace(self.graph, inputs) if x in wanted}
        old = {conversion.floats[x]: x for x in wanted}
        found = {}

        def follow(value: Value, array: Array) -> Array:
            if value not in old:
                return array
            found[old[value]] = array
            return expected[old[value]] if is_decision(value.node) else array

        for _ in interpreter.trace(conversion.graph, inputs, follow):
            pass
        self._compare(found, expected)
        for value in self._decisions:
            if outcome := _kept(value.node.op, found[value], expected[value]):
                what, is_kept = outcome
                self._made[what] += is_kept.size
                self._kept[what] += int(is_kept.sum())

    def add_from(self, conversion: Conversion, expected: Mapping[Value, Array]) -> None:
        """Computes only what the rounding changes, from all the float values of one sample."""
        old = {new: value for value, new in conversion.floats.items()}
        sources = self.graph.symbol_sources().items()
        sizes = {name: expected[value].shape[axis] for name, (value, axis) in sources}
        changed: dict[Value, Array] = {}

        def read(value: Value) -> Array:
            if value in changed:
                return changed[value]
            return expected[old[value]] if value in old else value.array

        for node in conversion.graph.operations:
            is_changed = isinstance(node.op, ops.Quantize) or any(x in changed for x in node.inputs)
            if is_changed and not is_decision(node):
                results = interpreter.step(node, [*map(read, node.inputs)], sizes)
                changed.update(zip(node.outputs, results, strict=True))
        self._compare({x: read(conversion.floats[x]) for x in self.judged}, expected)

    def _compare(self, found: Mapping[Value, Array], expected: Mapping[Value, Array]) -> None:
        for index, value in enumerate(self.judged):
            is_finite = np.isfinite(expected[value])
            wanted = expected[value][is_finite].astype(float)
            gap = np.nan_to_num(found[value][is_finite] - wanted, nan=1e30).clip(-1e30, 1e30)
            self._signal[index] += wanted @ wanted
            self._noise[index] += gap @ gap


def _kept(op: Op, found: Array, expected: Array) -> tuple[str, Array] | None:
    """What kind of decisions an op makes, and which of the float graph's are made again."""
    match op:
        case ops.Softmax(axis=axis) if expected.size:
            return "top classes", np.asarray(found.argmax(axis) == expected.argmax(axis))
        case ops.ArgMax(values=False):
            return "indices", found == expected
        case ops.DetectionOutput():
            ours, theirs = found.reshape(1, -1, 7), expected.reshape(-1, 7)
            theirs = theirs[theirs[:, 2] >= _CONFIDENT, None]
            slack = _SAME_BOX * np.tile(theirs[..., 5:] - theirs[..., 3:5], 2)
            is_near = (np.abs(ours[..., 3:] - theirs[..., 3:]) <= np.abs(slack)).all(2)
            return "confident boxes", (is_near & (ours[..., :2] == theirs[..., :2]).all(2)).any(1)
    return None
