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

from netc.ir import Array, Blob, Graph, Op, Origin, Value, interpreter, ops
from netc.ir.types import agree
from netc.support.diagnostics import NetcError, Report, error
from netc.tools.verify.difference import Difference, difference
from netc.tools.verify.tasks import tasks_of
from netc.tools.verify.tasks.task import Agreement, Task

# The last digit of an operand can change what these pick, and with that all of their result.
DECIDING: tuple[type[Op], ...] = (
    *(ops.ArgMax, ops.MaxPoolMask, ops.Threshold, ops.Filter, ops.Accuracy, ops.DetectionOutput),
    *(ops.Proposal, ops.RoiMaxPool, ops.PSRoiPool, ops.Comparison, ops.Floor, ops.TopK),
    *(ops.YoloOutput, ops.BoxOutput, ops.BoxGroupOutput, ops.ScaleRoute, ops.GreedyDecode),
    *(ops.RoiCorners, ops.Warp),  # they jump to 0 at the edge of the map
)
_NUDGE = 1e-6  # a few units in float32's last place
_NOISE_MARGIN = 10


class Verdict(Enum):
    """From the best to the worst."""

    AGREES = ""
    CLOSE_CALL = "rounding changed a choice"
    SENSITIVE = "rounding alone moves it this far"
    INHERITS = "differs because its input does"
    DRIFTS = "DIFFERS, as small errors add up"
    DECIDES_OTHERWISE = "DIFFERS in a decision"
    DIFFERS = "DIFFERS"

    @property
    def fails(self) -> bool:
        return self not in (Verdict.AGREES, Verdict.CLOSE_CALL, Verdict.SENSITIVE)


class Finding(NamedTuple):
    difference: Difference
    verdict: Verdict

    @property
    def severity(self) -> tuple[int, float]:
        return list(Verdict).index(self.verdict), self.difference.error


class Judgement(NamedTuple):
    findings: dict[Value, Finding]  # in the order of the graph
    agreements: dict[Task, Agreement]

    @property
    def first_failure(self) -> Value | None:
        return next((x for x, finding in self.findings.items() if finding.verdict.fails), None)


def blobs_of(graph: Graph) -> dict[Blob, Value]:
    return {value.blob: value for node in graph.nodes for value in node.outputs if value.blob}


def last_versions(graph: Graph) -> dict[str, Value]:
    """The blobs as Caffe has them after a forward pass."""
    by_version = sorted(blobs_of(graph).items(), key=lambda item: item[0].version)
    return {blob.name: value for blob, value in by_version}


class Reference:
    """The source's run on one sample."""

    def __init__(self, graph: Graph, inputs: Mapping[str, Array], report: Report) -> None:
        self.graph, self.inputs = graph, inputs
        self.blobs, self.tasks = blobs_of(graph), tasks_of(graph)
        wanted = {*graph.outputs.values(), *(x for task in self.tasks for x in task.evidence)}
        total = sum(len(node.outputs) for node in graph.nodes)
        self.arrays: dict[Value, Array] = {}
        for done, (value, array) in enumerate(interpreter.trace(graph, inputs)):
            report.progress("running the unoptimised IR", done, total)
            if value.blob or value in wanted:
                self.arrays[value] = array

    @property
    def outputs(self) -> dict[str, Array]:
        return {name: self.arrays[value] for name, value in self.graph.outputs.items()}

    def check_has_numbers(self, advice: str = "") -> None:
        """Any build agrees with a blob of NaN, which a later ReLU or ArgMax can hide."""
        arrays, outputs = self.arrays, set(self.graph.outputs.values())
        for value, array in arrays.items():
            is_void = ~np.isfinite(array) if value in outputs else np.isnan(array)
            if array.size and is_void.all():
                origin = next(x for x in arrays if not np.isfinite(arrays[x]).all()).node.origin
                message = (
                    f"the source has no finite number in `{value.name}`, so nothing is checked: "
                    f"{origin} is the first to give NaN or infinity"
                )
                raise error("not-finite", message, origin.span, help=advice)

    def judge(
        self, found: Mapping[Value, Array], tolerance: float, probed: Mapping[Value, Array] = {}
    ) -> Judgement:
        """A finding for each value in `found`, or in `probed`, a second run that shows more."""
        discrete = {task.output for task in self.tasks if task.is_discrete}
        findings = self._judge_numbers({**found, **probed}, tolerance, discrete)
        for value in (found.keys() & probed.keys()) - discrete:
            gap = difference(found[value], self.arrays[value])
            findings[value] = _unprobed(gap, findings[value], tolerance)
        agreements = {}
        for task in self.tasks:
            if task.output in found:
                agreements[task] = task.compare(found[task.output], self.arrays, tolerance)
                findings[task.output] = _decided(task, agreements[task], findings)
        return Judgement({x: findings[x] for x in self.arrays if x in findings}, agreements)

    def _judge_numbers(
        self, found: Mapping[Value, Array], tolerance: float, skipped: set[Value]
    ) -> dict[Value, Finding]:
        gaps = {x: difference(found[x], self.arrays[x]) for x in found.keys() - skipped}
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
                    if decides:
                        chosen.add(value)
                    continue
                if gaps[value].error <= tolerance:
                    verdict = Verdict.AGREES
                elif own_errors.get(value, gaps[value].error) > tolerance:
                    verdict = Verdict.DIFFERS
                elif any(earlier.fails for earlier in before):
                    verdict = Verdict.INHERITS
                elif decides or Verdict.CLOSE_CALL in before:
                    verdict = Verdict.CLOSE_CALL
                elif gaps[value].error <= _NOISE_MARGIN * self._noise.get(value, 0):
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

        def alter_blobs(value: Value, array: Array) -> Array:
            return alter(value, array) if value in self.arrays else array

        with suppress(NetcError), np.errstate(all="ignore"):
            for _ in interpreter.trace(self.graph, self.inputs, alter_blobs):
                pass


def _unprobed(gap: Difference, probed: Finding, tolerance: float) -> Finding:
    """Extra outputs change what a runtime fuses and reuses, which may hide a fault."""
    if gap.error <= tolerance:
        return probed if probed.verdict.fails else Finding(gap, Verdict.AGREES)
    is_explained = (
        probed.verdict is not Verdict.AGREES
        and gap.error <= _NOISE_MARGIN * probed.difference.error
    )
    return Finding(gap, probed.verdict if is_explained else Verdict.DIFFERS)


def _decided(task: Task, agreement: Agreement, findings: Mapping[Value, Finding]) -> Finding:
    """The finding for an output, once its decisions are counted."""
    numbers = findings.get(task.output)
    if numbers and (numbers.verdict.fails or not agreement.changed):
        return numbers
    gap = numbers.difference if numbers else agreement.gap
    assert gap is not None
    if agreement.changed:
        return Finding(Difference(gap.error, agreement.worst_change), Verdict.DECIDES_OTHERWISE)
    return Finding(gap, Verdict.CLOSE_CALL if agreement.near_ties else Verdict.AGREES)
