"""The blobs of the unoptimised IR, and the verdict on another run's blobs beside them.

A blob that is off need not be the fault of its layer. So the reference runs again with the other
run's blobs put in place of its own: a layer that is still off then is wrong by itself.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from netc.ir import Array, Expr, Graph, Op, Origin, Value, interpreter, ops
from netc.ir.types import agree
from netc.support.diagnostics import NetcError, Report
from netc.tools.verify.difference import Difference, difference

# The last digit of an operand can change what these pick, and with that all of their result.
DECIDING: tuple[type[Op], ...] = (
    *(ops.ArgMax, ops.MaxPoolMask, ops.Threshold, ops.Filter, ops.Accuracy, ops.DetectionOutput),
    *(ops.Proposal, ops.RoiMaxPool, ops.PSRoiPool, ops.Comparison, ops.Floor, ops.TopK),
)
_NUDGE = 1e-6  # a few units in float32's last place
NOISE_MARGIN = 10


class Verdict(Enum):
    AGREES = ""
    CLOSE_CALL = "rounding changed a choice"
    SENSITIVE = "rounding alone moves it this far"
    DIFFERS = "DIFFERS"
    DRIFTS = "DIFFERS, as small errors add up"
    INHERITS = "differs because its input does"

    @property
    def fails(self) -> bool:
        return self in (Verdict.DIFFERS, Verdict.DRIFTS, Verdict.INHERITS)


class Finding(NamedTuple):
    difference: Difference
    verdict: Verdict


class Reference:
    def __init__(self, graph: Graph, inputs: Mapping[str, Array], report: Report) -> None:
        self.graph, self.inputs = graph, inputs
        outputs = set(graph.outputs.values())
        total = sum(len(node.outputs) for node in graph.nodes)
        self.arrays: dict[Value, Array] = {}
        for done, (value, array) in enumerate(interpreter.trace(graph, inputs)):
            report.progress("running the unoptimised IR", done, total)
            if value.blob or value in outputs:
                self.arrays[value] = array
        self.blobs = {value.blob: value for value in self.arrays if value.blob}

    @property
    def outputs(self) -> dict[str, Array]:
        return {name: self.arrays[value] for name, value in self.graph.outputs.items()}

    @property
    def last_versions(self) -> dict[str, Value]:
        """The blobs as Caffe has them after a forward pass."""
        return {
            blob.name: value
            for blob, value in sorted(self.blobs.items(), key=lambda item: item[0].version)
        }

    def judge(self, found: Mapping[Value, Array], tolerance: float) -> dict[Value, Finding]:
        """A finding for each value in `found`, in the order of the graph."""
        gaps = {v: difference(found[v], array) for v, array in self.arrays.items() if v in found}
        if all(gap.error <= tolerance for gap in gaps.values()):
            return {value: Finding(gap, Verdict.AGREES) for value, gap in gaps.items()}

        own_errors = self._own_errors(found)
        findings = {}
        history: dict[Value, set[Verdict]] = {}  # the verdicts on a value and all before it
        chosen: set[Value] = set()  # by a deciding op since the last value that was compared
        for node in self.graph.nodes:
            before: set[Verdict] = set().union(*(history[value] for value in node.inputs))
            decides = isinstance(node.op, DECIDING) or not chosen.isdisjoint(node.inputs)
            for value in node.outputs:
                history[value] = before
                if value not in gaps:
                    chosen.update([value] * decides)
                    continue
                if gaps[value].error <= tolerance:
                    verdict = Verdict.AGREES
                elif own_errors.get(value, gaps[value].error) > tolerance:
                    verdict = Verdict.DIFFERS
                elif any(earlier.fails for earlier in before):
                    verdict = Verdict.INHERITS
                elif decides or Verdict.CLOSE_CALL in before:
                    verdict = Verdict.CLOSE_CALL
                elif gaps[value].error <= NOISE_MARGIN * self._noise.get(value, 0):
                    verdict = Verdict.SENSITIVE
                else:
                    verdict = Verdict.DRIFTS
                findings[value] = Finding(gaps[value], verdict)
                history[value] = before | {verdict}
        return findings

    def unseen_before(self, value: Value, seen: Mapping[Value, object]) -> list[Origin]:
        """The other layers that lie between `value` and the nearest values in `seen`."""
        pending, nodes = [value.node], {value.node}
        while pending:
            fresh = {
                x.node for x in pending.pop().inputs if x not in seen and x.node.inputs
            } - nodes
            nodes |= fresh
            pending += fresh
        origins = dict.fromkeys(node.origin for node in self.graph.nodes if node in nodes)
        return [origin for origin in origins if origin != value.node.origin]

    def _own_errors(self, found: Mapping[Value, Array]) -> dict[Value, float]:
        errors = {}

        def substitute(value: Value, array: Array) -> Array:
            if value not in found:
                return array
            errors[value] = difference(found[value], array).error
            return (
                found[value].astype(array.dtype)
                if agree(found[value].shape, value.shape)
                else array
            )

        self._rerun(substitute)
        return errors

    @cached_property
    def _noise(self) -> dict[Value, float]:
        """How far each blob moves when every blob before it is rounded another way."""
        random, errors = np.random.RandomState(0), {}

        def nudge(value: Value, array: Array) -> Array:
            errors[value] = difference(array, self.arrays[value]).error
            if np.array_equal(array, array.round()):  # labels and indices
                return array
            return np.asarray(
                array * random.uniform(1 - _NUDGE, 1 + _NUDGE, array.shape), array.dtype
            )

        self._rerun(nudge)
        return errors

    def _rerun(self, alter: Callable[[Value, Array], Array]) -> None:
        """Runs the graph for as long as it can, going on from what `alter` makes of each blob."""
        arrays: dict[Value, Array] = {}
        sizes: dict[str, int] = {}
        with suppress(NetcError), np.errstate(all="ignore"):
            for node in self.graph.nodes:
                if isinstance(node.op, ops.Output | ops.Stored):
                    continue
                if isinstance(node.op, ops.Input):
                    results: tuple[Array, ...] = (self.inputs[node.op.name],)
                else:
                    operands = [
                        x.node.op.evaluate() if x.is_stored else arrays[x] for x in node.inputs
                    ]
                    results = interpreter.step(node, operands, sizes)
                for value, array in zip(node.outputs, results, strict=True):
                    arrays[value] = alter(value, array) if value in self.arrays else array
                    for dim, extent in zip(value.shape, arrays[value].shape, strict=True):
                        if isinstance(dim, Expr) and dim.name:
                            sizes.setdefault(dim.name, extent)
