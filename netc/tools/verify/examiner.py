"""Compares one runtime with the source, sample after sample."""

from __future__ import annotations

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping

from netc.ir import Array, Value
from netc.support.diagnostics import Diagnostic, NetcError
from netc.tools.verify.blame import blame
from netc.tools.verify.comparison import Comparison
from netc.tools.verify.difference import Tolerance, difference
from netc.tools.verify.judge import Finding, Judgement, Verdict, judge
from netc.tools.verify.reference import Reference
from netc.tools.verify.subject import Loaded, Subject
from netc.tools.verify.tasks.classes import Classifier

_TIMED_RUNS, _TIMED_SECONDS = 9, 0.2


class Examiner:
    """Runs the build twice: as it is, and with its inner blobs as extra outputs.

    Without `every_layer`, the second run is only for a sample whose outputs fail.
    """

    def __init__(
        self,
        subject: Subject,
        runtime: str | None,
        limit: float | None,
        *,
        every_layer: bool = True,
    ) -> None:
        self.subject, self.runtime, self.every_layer = subject, runtime, every_layer
        tolerance = Tolerance.of(subject.precision, limit)
        self.comparison = Comparison(runtime or subject.target.name, tolerance)
        if subject.is_foreign:
            self.comparison.counted = set(subject.source.outputs.values())
        self._shipped: Loaded | None = None
        self._probe: Loaded | None = None
        self._can_probe = True
        self.has_stopped = self.lacks_runtime = False

    def examine(
        self, sample: str, reference: Reference, labels: Mapping[Classifier, int] = {}
    ) -> None:
        """Adds a sample to the comparison, unless the runtime has failed on an earlier one."""
        if self.has_stopped:
            return
        comparison = self.comparison
        try:
            found = self._run(reference.inputs)
        except NetcError as failure:
            self.has_stopped = True
            self.lacks_runtime = failure.diagnostics[0].code in ("no-runtime", "no-gpu")
            where = "" if self.lacks_runtime or self._shipped is None else sample
            comparison.remarks += [on(where, found) for found in failure.diagnostics]
            return
        seen = self._judge(found, reference)
        if seen.first_failure is not None and not comparison.failures:
            fault = blame(self.subject, self.runtime, reference, seen, comparison.tolerance)
            comparison.remarks.append(on(sample, fault))
        for task, label in labels.items():
            counts = seen.agreements[task].counts
            if counts["items"]:  # or else the build's output has another shape
                counts["labelled"] = 1
                counts.update(task.hits(reference.arrays[task.output], label, "source"))
                counts.update(task.hits(found[task.output], label, "build"))
        comparison.add(sample, reference, found, seen)

    def finish(self) -> None:
        """Completes the comparison after the last sample."""

    def time(self, inputs: Mapping[str, Array]) -> None:
        """Times the build, which `examine` has warmed up."""
        if shipped := None if self.has_stopped else self._shipped:
            self.comparison.run_seconds = median_seconds(lambda: shipped.run(inputs))

    def _run(self, inputs: Mapping[str, Array]) -> dict[Value, Array]:
        if self._shipped is None:
            start = time.perf_counter()
            self._shipped = self.subject.load(self.runtime)
            self.comparison.load_seconds = time.perf_counter() - start
            self.comparison.runtime = self._shipped.runtime
        return self._shipped.run(inputs)

    def _judge(self, found: Mapping[Value, Array], reference: Reference) -> Judgement:
        tolerance = self.comparison.tolerance
        if not self.every_layer:
            outputs = judge(reference, found, tolerance)
            if outputs.first_failure is None:
                return outputs
        probed = self._layers(reference)
        if self.subject.is_foreign:
            # Another converter may give a blob's name to something else, so its outputs decide.
            outputs = judge(reference, found, tolerance)
            if outputs.first_failure is None:
                inner = {x: _inner(probed[x], reference.arrays[x], tolerance) for x in probed}
                return outputs._replace(findings=inner | outputs.findings)
        return judge(reference, found, tolerance, probed)

    def _layers(self, reference: Reference) -> dict[Value, Array]:
        if not self._can_probe:
            return {}
        try:
            self._probe = self._probe or self.subject.load_probe(self.runtime)
            probed = self._probe.run(reference.inputs)
        except NetcError as refusal:
            self._can_probe = False
            reason = refusal.diagnostics[0].message
            message = f"only the outputs were compared, as the layers cannot be read: {reason}"
            self.comparison.remarks.append(Diagnostic("note", "outputs-only", message))
            return {}
        return probed if self.subject.is_fresh else _closest_versions(probed, reference)


def median_seconds(call: Callable[[], object]) -> float:
    """The median time of as many calls as fit in a short while, and at least one."""
    seconds: list[float] = []
    while len(seconds) < _TIMED_RUNS and sum(seconds) < _TIMED_SECONDS:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def _inner(found: Array, expected: Array, tolerance: Tolerance) -> Finding:
    gap = difference(found, expected)
    return Finding(gap, Verdict.AGREES if gap.error <= tolerance.limit else Verdict.IGNORED)


def _closest_versions(named: Mapping[Value, Array], reference: Reference) -> dict[Value, Array]:
    """Pairs each tensor with the closest state of its blob, which layers may change in place."""
    versions = defaultdict(list)
    for blob, value in reference.blobs.items():
        versions[blob.name].append(value)
    found, outputs = {}, set(reference.graph.outputs.values())
    for value, array in named.items():
        choices = [value] if value in outputs else versions[value.name][::-1]
        errors = [difference(array, reference.arrays[choice]).error for choice in choices]
        found[choices[errors.index(min(errors))]] = array
    return found


def on(sample: str, diagnostic: Diagnostic) -> Diagnostic:
    """Puts the sample's name before the message."""
    if not sample:
        return diagnostic
    return diagnostic._replace(message=f"on {sample}, {diagnostic.message}")
