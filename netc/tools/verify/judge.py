"""The verdict on each blob of a build's run, beside the source's run on the same sample.

A blob that is off need not be the fault of its layer. So the source is replayed with the build's
blobs in place of its own: a layer that is still off then is wrong by itself.
"""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from netc.ir import Array, Trait, Value
from netc.tools.verify.difference import Difference, Tolerance, difference, squares
from netc.tools.verify.geometry import misplaced_boxes
from netc.tools.verify.noise import Noise
from netc.tools.verify.reference import Reference, decides, nodes_behind, substitutes
from netc.tools.verify.tasks.classes import Choice
from netc.tools.verify.tasks.detector import Detector
from netc.tools.verify.tasks.task import Agreement, Task

_FEW = 32  # so many elements can all be near zero by chance
_RUN_TO_RUN = 3  # how much further from the source one run of a build may be than another


class Verdict(Enum):
    """Why a blob differs, and whether that fails. The worst comes last."""

    AGREES = ""
    CLOSE_CALL = "rounding changed a choice"
    SENSITIVE = "rounding alone moves it this far"
    IGNORED = "differs, but does not count"
    INHERITS = "differs because its input does"
    DRIFTS = "DIFFERS, as small errors add up"
    DECIDES_OTHERWISE = "DIFFERS in a decision"
    DIFFERS = "DIFFERS"

    @property
    def is_rounding(self) -> bool:
        return self in (Verdict.CLOSE_CALL, Verdict.SENSITIVE)

    @property
    def fails(self) -> bool:
        return not self.is_rounding and self not in (Verdict.AGREES, Verdict.IGNORED)


class Finding(NamedTuple):
    difference: Difference
    verdict: Verdict

    def worst_with(self, other: Finding) -> Finding:
        """The larger error of the two, and the worse verdict."""
        verdict = max(self.verdict, other.verdict, key=_RANKS.__getitem__)
        return Finding(max(self.difference, other.difference), verdict)


_RANKS = {verdict: rank for rank, verdict in enumerate(Verdict)}


class Judgement(NamedTuple):
    findings: dict[Value, Finding]  # in the order of the graph
    agreements: dict[Task, Agreement]

    @property
    def first_failure(self) -> Value | None:
        return next((x for x, finding in self.findings.items() if finding.verdict.fails), None)


def judge(
    reference: Reference,
    found: Mapping[Value, Array],
    tolerance: Tolerance,
    probed: Mapping[Value, Array] = {},
) -> Judgement:
    """A finding for each value in `found`, or in `probed`, a second run that shows more blobs."""
    shipped = Run(reference, found, tolerance)
    probe = Run(reference, {**found, **probed}, tolerance) if probed else shipped
    findings = dict(probe.findings)
    if probed:
        findings |= {x: _as_shipped(x, shipped, probe) for x in shipped.gaps}
    agreements = {}
    for task in (task for task in reference.tasks if task.output in probe.found):
        numbers = findings.get(task.output)
        agreements[task] = (shipped if task.output in found else probe).decisions(task, numbers)
        if agreements[task].changed and _is_narrow_rounding(task, agreements[task], probe):
            agreements[task].excuse()
        findings[task.output] = _decided(agreements[task], numbers)
    for value, gap in misplaced_boxes(probe).items():
        if not findings[value].verdict.fails:
            findings[value] = Finding(gap, Verdict.DIFFERS)
    return Judgement({x: findings[x] for x in reference.arrays if x in findings}, agreements)


class Run:
    """The blobs of one run of a build. `gaps` has those that are compared element by element."""

    def __init__(
        self, reference: Reference, found: Mapping[Value, Array], tolerance: Tolerance
    ) -> None:
        self.reference, self.found, self.tolerance = reference, found, tolerance
        discrete = {task.output for task in reference.tasks if task.is_discrete}
        self.gaps = {x: difference(found[x], reference.arrays[x]) for x in found.keys() - discrete}

    @cached_property
    def findings(self) -> dict[Value, Finding]:
        if all(gap.error <= self.tolerance.limit for gap in self.gaps.values()):
            return {value: Finding(gap, Verdict.AGREES) for value, gap in self.gaps.items()}
        findings = {}
        history: dict[Value, set[Verdict]] = {}  # the verdicts on a value and all before it
        for node in self.reference.graph.nodes:
            before: set[Verdict] = set().union(*(history[value] for value in node.inputs))
            for value in node.outputs:
                history[value] = before
                if value in self.gaps:
                    findings[value] = Finding(self.gaps[value], self._verdict(value, before))
                    history[value] = before | {findings[value].verdict}
        return findings

    def _verdict(self, value: Value, before: set[Verdict]) -> Verdict:
        if self.gaps[value].error <= self.tolerance.limit:
            return Verdict.AGREES
        found, expected = self.found[value], self.replayed.get(value)
        is_right = (
            expected is not None and difference(found, expected).error <= self.tolerance.limit
        )
        if not is_right and not self._own_noise.explains(value, found):
            return Verdict.DIFFERS
        if any(earlier.fails for earlier in before):
            return Verdict.INHERITS
        if Verdict.CLOSE_CALL in before or any(map(decides, nodes_behind(value, self.gaps))):
            return Verdict.CLOSE_CALL
        # A whole map that 16 bits spoil is no accident of one sample: the type is too coarse.
        is_map = value in self.reference.graph.outputs.values() and found.size > _FEW
        if self.tolerance.is_narrow and is_map:
            return Verdict.DRIFTS
        is_noise = self._noise.explains(value, found, by_element=not is_right)
        return Verdict.SENSITIVE if is_noise else Verdict.DRIFTS

    def decisions(self, task: Task, numbers: Finding | None) -> Agreement:
        """Compares the decisions. Those from scores that rounding moved are near-ties."""
        found, source, limit = self.found[task.output], self.reference.arrays, self.tolerance.limit
        agreement = task.compare(found, source, limit)
        if not agreement.changed:
            return agreement
        if numbers:
            is_rounding = numbers.verdict.is_rounding
        else:
            is_rounding = isinstance(task, Choice) and any(
                not task.compare(found, source, limit, slack).changed
                for slack in self._noise.bounds(task.scores)
            )
        if is_rounding:
            agreement.excuse()
        return agreement

    def decodes_rightly(self, task: Task) -> bool:
        """Whether all blobs pass, and the source picks the same boxes from them."""
        if any(x.verdict.fails for x in self.findings.values()) or not self.isolates(task.output):
            return False
        found = self.found[task.output]
        return not task.compare(found, self.replayed, self.tolerance.limit).changed

    def isolates(self, value: Value) -> bool:
        """Whether `value` can be replayed from the run's blobs with no layer that has weights."""
        has_weights = any(node.op.has(Trait.NARROWS) for node in nodes_behind(value, self.gaps))
        return not has_weights and value in self.replayed

    @cached_property
    def replayed(self) -> dict[Value, Array]:
        """What the source's layers make of the build's own blobs."""
        return self.reference.replay(self.found)

    @cached_property
    def _noise(self) -> Noise:
        return Noise(self.reference, self.tolerance, self.reference.arrays)

    @cached_property
    def _own_noise(self) -> Noise:
        return Noise(self.reference, self.tolerance, self.replayed, substitutes(self.found))


def _as_shipped(value: Value, shipped: Run, probe: Run) -> Finding:
    """The finding for an output without the probes, which change what a runtime fuses."""
    gap, probed = shipped.gaps[value], probe.findings[value]
    if gap.error <= shipped.tolerance.limit:
        return probed if probed.verdict.fails else Finding(gap, Verdict.AGREES)
    ours, theirs = (squares(x.found[value], x.reference.arrays[value])[0] for x in (shipped, probe))
    if probed.verdict is not Verdict.AGREES and ours <= _RUN_TO_RUN**2 * theirs:
        return Finding(gap, probed.verdict)
    return shipped.findings[value]


def _is_narrow_rounding(task: Task, shipped: Agreement, probe: Run) -> bool:
    """Whether a right decoder changed its boxes because its operands have only 16 bits."""
    tolerance = probe.tolerance
    is_default = tolerance.limit <= Tolerance.of(tolerance.precision).limit
    if not (isinstance(task, Detector) and tolerance.is_narrow and is_default):
        return False
    probed = task.compare(probe.found[task.output], probe.reference.arrays, tolerance.limit)
    return shipped.changed <= _RUN_TO_RUN * probed.changed and probe.decodes_rightly(task)


def _decided(agreement: Agreement, numbers: Finding | None) -> Finding:
    """The finding for an output, once its decisions are counted."""
    if numbers and (numbers.verdict.fails or not agreement.changed):
        return numbers
    gap = numbers.difference if numbers else agreement.gap
    assert gap is not None
    if agreement.changed:
        return Finding(Difference(gap.error, agreement.worst_change), Verdict.DECIDES_OTHERWISE)
    return Finding(gap, Verdict.CLOSE_CALL if agreement.near_ties else Verdict.AGREES)
