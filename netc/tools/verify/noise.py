"""Measures how far rounding alone can move each element of each blob.

The source runs several times with its values nudged at random. A nudge multiplies, so an exact zero
stays one, and a build that leaks noise into zeros is not excused.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from netc.ir import Array, Value, interpreter, ops
from netc.passes.legalize.narrow_floats import exact_values
from netc.tools.verify.difference import Tolerance, distances
from netc.tools.verify.reference import Reference, decides

_RUNS = 12
_MARGIN = 5  # how much further than in any of the runs an element may move
_MANY, _MEDIAN_MARGIN = 1000, 1.5
_NUDGE = 2e-6  # what a long sum in float32 is off by
_HOPELESS = 100  # times the noise of two runs, which no later run makes up for
_TIED = (ops.MaxPoolMask, ops.Threshold, ops.ArgMax)


class Noise:
    """The noise around the run that gave `centre`, in which `given` replaced the source's blobs."""

    def __init__(
        self,
        reference: Reference,
        tolerance: Tolerance,
        centre: Mapping[Value, Array],
        given: Mapping[Value, Array] = {},
    ) -> None:
        self.reference, self.tolerance = reference, tolerance
        self.centre, self.given = centre, given
        self._exact = exact_values(reference.graph)
        self._moves: dict[Value, Array] = {}
        self._runs = 0

    def explains(self, value: Value, found: Array, *, by_element: bool = True) -> bool:
        """Whether each element of `found` is within the tolerance, or within its own noise.

        Unless `by_element`, the largest noise in the blob counts for all of it.
        """
        expected = self.centre.get(value)
        if expected is None or found.shape != expected.shape:
            return False
        gaps = distances(found, expected)
        if not np.isfinite(largest := gaps.max()):
            return False
        beyond = gaps > self.tolerance.allowance(expected)
        # The median of a large blob needs no margin for chance, and a few ties do not move it.
        typical = np.median(gaps) if gaps.size > _MANY else 0
        for bound in self.bounds(value):
            if not by_element and largest <= bound.max():
                return True
            is_typical = typical <= _MEDIAN_MARGIN * np.median(self._moves[value])
            if is_typical and (gaps <= bound).all(where=beyond):
                return True
            is_smooth = value not in self.reference.after_choice
            if is_smooth and self._runs > 1 and largest > _HOPELESS * bound.max():
                break
        return False

    def bounds(self, value: Value) -> Iterator[Array]:
        """How far each element may move, judged from one more run each time."""
        while True:
            if value in self._moves:
                moves = self._moves[value]
                yield _MARGIN * (_dilated(moves) if value in self.reference.after_choice else moves)
            if self._runs == _RUNS:
                return
            self._run()

    def _run(self) -> None:
        random = np.random.default_rng(self._runs)
        # Runs come in pairs that push each near-tie both ways.
        ties = np.random.default_rng([self._runs // 2, 1])
        push = (-1) ** self._runs * self.tolerance.tie / 10
        self._runs += 1
        pushed: dict[Value, Array] = {}  # what the choices are made from, and nothing else

        def nudge(value: Value, array: Array) -> Array:
            node = value.node
            if value.is_stored:
                return array
            if decides(node) and all(x in self.given or x.is_stored for x in node.inputs):
                array = self.centre.get(value, array)  # no rounding lies before this choice
            elif isinstance(node.op, _TIED) and node.inputs[0] in pushed:
                array = interpreter.evaluate(node.op, [pushed[node.inputs[0]]])[0]
            self._record(value, array)
            array = self.given.get(value, array)
            if value in self._exact or not value.dtype.is_float or decides(node):
                return array
            if any(isinstance(user.op, _TIED) for user in value.users):
                pushed[value] = _nudged(array, push, ties)
            return _nudged(array, max(self._size(value), _NUDGE), random)

        self.reference.rerun(nudge)

    def _size(self, value: Value) -> float:
        """An input's nudge stands for the rounding of all layers, and a given blob's for one."""
        if isinstance(value.node.op, ops.Input):
            return self.tolerance.rounding
        return self.tolerance.rounding / 4 if value in self.given else 0

    def _record(self, value: Value, array: Array) -> None:
        if value in self.centre and array.shape == self.centre[value].shape:
            moves = np.nan_to_num(distances(array, self.centre[value]), posinf=0)
            self._moves[value] = np.maximum(moves, self._moves.get(value, 0))


def _nudged(array: Array, size: float, random: np.random.Generator) -> Array:
    return np.asarray(array * (1 + size * random.uniform(-1, 1, array.shape)), array.dtype)


def _dilated(moves: Array) -> Array:
    """The largest of each 3x3 pixels, since a few runs do not try every cell of a tied window."""
    if moves.ndim != 4 or not moves.size:
        return moves
    padded = np.pad(moves, ((0, 0), (0, 0), (1, 1), (1, 1)))
    rows = np.maximum.reduce([padded[:, :, :-2], padded[:, :, 1:-1], padded[:, :, 2:]])
    return np.asarray(np.maximum.reduce([rows[..., :-2], rows[..., 1:-1], rows[..., 2:]]))
