"""Compares an int8 build with the source, by its relative L2 error over all samples together.

Eight bits leave a single element or sample far off, so neither can fail by itself. The error counts
where the quantiser measures it: at the outputs, and at what each decision is made from.
Besides, no layer may scale its result.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from netc.ir import Array, Graph, Value
from netc.passes.quantize import MAX_ERROR
from netc.passes.quantize.placement import is_decision, judged_values
from netc.support.diagnostics import Diagnostic
from netc.tools.verify.blame import interpret
from netc.tools.verify.difference import TOLERANCES, Difference, Tolerance, squares
from netc.tools.verify.examiner import Examiner
from netc.tools.verify.geometry import misplaced_boxes
from netc.tools.verify.judge import Finding, Judgement, Run, Verdict
from netc.tools.verify.reference import Reference, decides, nodes_behind
from netc.tools.verify.subject import Subject

_BEYOND_THE_IR = 2  # times the error of the interpreter on the same int8 graph
_DECISIONS = 2  # times the limit, for the scores of the boxes or classes that an output picks
_FEW, _MANY = 32, 1000  # elements, of which a gain means nothing, and of which it is precise
_COARSE = (
    "the target computes the int8 graph rightly, so calibrate on samples more like these, "
    "or with a lower `--max-error`"
)
_OTHER_FILE = (
    "if it was built with other weights or options, pass those too; "
    "if with a higher `--max-error`, `--tolerance` allows more"
)


class _Sums(dict[Value, Array]):
    """For each value, its `squares` summed over the samples, and any further sums."""

    def add(self, more: Mapping[Value, Array]) -> None:
        self.update({value: self.get(value, 0) + sums for value, sums in more.items()})

    def error(self, value: Value) -> float:
        noise, signal, *_ = self[value]
        return math.sqrt(noise / max(signal, 1e-24))


class _OwnErrors(_Sums):
    """The error of each layer on the build's own inputs, and the gain that a wrong scale adds."""

    def add_run(self, run: Run) -> None:
        for value in run.gaps.keys() & run.replayed.keys():
            found, expected = run.found[value], run.replayed[value]
            is_smooth = not any(map(decides, nodes_behind(value, run.gaps)))
            if is_smooth and found.shape == expected.shape:
                power = squares(found, found)[1]
                self.add({value: np.array([*squares(found, expected), power, found.size])})

    def gain(self, value: Value) -> float:
        """The factor that fits the expected values to the build's, by least squares."""
        noise, signal, power, _ = self[value]
        return float((power + signal - noise) / (2 * signal)) if signal else 1

    def has_wrong_gain(self, value: Value, limit: float) -> bool:
        """Whether the gain is off by `limit`, or by a third of it and makes most of the error."""
        excess, elements = abs(self.gain(value) - 1), self[value][3]
        if elements >= _MANY and excess**2 > self.error(value) ** 2 / 2:
            return excess > limit / 3
        return elements > _FEW and excess > limit


class Int8Examiner(Examiner):
    def __init__(self, subject: Subject, runtime: str | None, limit: float | None) -> None:
        super().__init__(subject, runtime, limit)
        self._limit = limit
        self._build, self._ir, self._own = _Sums(), _Sums(), _OwnErrors()
        self._counted: set[Value] = set()
        self._later = _behind_regions(subject.source)

    def _judge(self, found: Mapping[Value, Array], reference: Reference) -> Judgement:
        tolerance = self.comparison.tolerance
        probed = self._layers(reference)
        seen = {**probed, **found} | {x: probed[x] for x in self._later & probed.keys()}
        sample = _Sums(self._squares(seen, reference))
        self._build.add(sample)
        self._counted = self._values_that_count(sample)
        if self.subject.compiled.job.context.calibration and not self.subject.is_foreign:
            computed = interpret(self.subject.compiled.graph, reference)
            self._ir.add(self._squares(computed, reference))
        findings = {x: Finding(Difference(sample.error(x)), Verdict.AGREES) for x in sample}
        if not self.subject.is_foreign:
            self._own.add_run(run := Run(reference, {**found, **probed}, tolerance))
            misplaced = misplaced_boxes(run)
            findings |= {x: Finding(gap, Verdict.DIFFERS) for x, gap in misplaced.items()}
        agreements = {
            task: task.compare(seen[task.output], reference.arrays, tolerance.limit).unjudged()
            for task in reference.tasks
            if task.output in seen
        }
        return Judgement({x: findings[x] for x in reference.arrays if x in findings}, agreements)

    def _squares(self, found: Mapping[Value, Array], reference: Reference) -> dict[Value, Array]:
        """The `squares` of each value. A second stage is compared on the build's own regions."""
        regions = {x: found[x] for x in found if _picks_rows(x)}
        expected = reference.replay(regions) if self._later and regions else reference.arrays
        sums = {
            x: squares(found[x], expected[x])
            for x in found.keys() & expected.keys()
            if not _picks_rows(x) and (regions or x not in self._later)
        }
        for task in reference.tasks:
            if task.is_discrete and task.output in found:
                sums[task.output] = task.squares(found[task.output], reference.arrays)
        return sums

    def _values_that_count(self, seen: _Sums) -> set[Value]:
        graph = self.subject.source
        outputs = set(graph.outputs.values()) & seen.keys()
        if self.subject.is_foreign:
            return outputs
        judged = set(judged_values(graph)) & seen.keys()
        decoded = {x for x in outputs if is_decision(x.node) and not decides(x.node)}
        return judged | outputs - {x for x in decoded if x.node.inputs[0] in judged}

    def finish(self) -> None:
        comparison = self.comparison
        if not comparison.samples:
            return
        comparison.counted = self._counted
        comparison.tolerance = Tolerance(self._limit or self._default_limit(), "int8")
        if not self._counted:
            message = "no output can be compared, as the regions that they stand for cannot be read"
            advice = "build and verify with the regions among `--outputs`"
            comparison.remarks.append(Diagnostic("error", "wrong-file", message, help=advice))
        if comparison.failures:  # of a decoder
            return
        for value in comparison.findings:
            gap, verdict = Difference(self._build.error(value)), Verdict.AGREES
            if value in self._own and self._own.has_wrong_gain(value, comparison.tolerance.limit):
                verdict = Verdict.DIFFERS
            elif gap.error > self._allowed(value):
                verdict = Verdict.DRIFTS if value in self._counted else Verdict.IGNORED
            comparison.findings[value] = Finding(gap, verdict)
        if failed := [x for x, finding in comparison.findings.items() if finding.verdict.fails]:
            comparison.fail_all(self._fault(failed[0]))

    def _default_limit(self) -> float:
        """The tolerance: three times the calibration's limit, and more for a few samples."""
        calibration = self.subject.compiled.job.context.calibration
        aim = max(calibration.findings.max_error if calibration else 0, MAX_ERROR)
        luck = math.sqrt(1 + 4 / self.comparison.samples)  # one sample may be twice as far off
        return float(f"{TOLERANCES['int8'] * aim / MAX_ERROR * luck:.2g}")

    def _allowed(self, value: Value) -> float:
        limit = self.comparison.tolerance.limit * (_DECISIONS if _picks_rows(value) else 1)
        if value not in self._ir or value not in self._counted:
            return limit
        return min(max(_BEYOND_THE_IR * self._ir.error(value), limit / 6), limit)

    def _fault(self, value: Value) -> Diagnostic:
        subject, origin, error = self.subject, value.node.origin, self._build.error(value)
        where, advice = f"`{subject.path}`", _OTHER_FILE
        has_wrong_gain = self.comparison.findings[value].verdict is Verdict.DIFFERS
        if subject.is_fresh and value in self._ir:
            where = f"the target `{subject.target.name}`"
            advice = "`--print-after quantize` shows the int8 graph" if has_wrong_gain else _COARSE
            if error > _BEYOND_THE_IR * (expected := self._ir.error(value)):
                advice = f"the int8 graph is off by only {expected:.2g}, "
                advice += "so it is the generated model or its runtime"
        message = f"{origin} is the first that differs in {where}: `{value.name}` "
        if has_wrong_gain:
            message += f"is {self._own.gain(value):.3g} times what its inputs should give"
        else:
            message += f"has a relative L2 error of {error:.2g}"
            if (worst := max(self._own, key=self._own.error, default=value)) is not value:
                message += f", and {worst.node.origin} adds the most"
        return Diagnostic("error", "mismatch", message, origin.span, help=advice)


def _picks_rows(value: Value) -> bool:
    return decides(value.node) and is_decision(value.node)


def _behind_regions(graph: Graph) -> set[Value]:
    """The chosen rows that other layers read, and all that is computed from them."""
    values = {x for node in graph.operations for x in node.inputs if _picks_rows(x)}
    for node in graph.operations:
        if not values.isdisjoint(node.inputs):
            values.update(node.outputs)
    return values
