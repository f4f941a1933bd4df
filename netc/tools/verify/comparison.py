"""Sums up the judgements on all samples, in memory that does not grow with their number."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from netc.ir import Array, Value, ops
from netc.support.diagnostics import Diagnostic, counted
from netc.tools.verify.difference import Tolerance
from netc.tools.verify.judge import Finding, Judgement, Verdict
from netc.tools.verify.reference import Reference
from netc.tools.verify.tasks.task import Agreement, Task

_EXHIBITS = 3
_NAMED_FAILURES = 100


class Exhibit(NamedTuple):
    """One of the worst samples, with what it takes to draw it."""

    sample: str
    passed: bool
    error: float  # the largest among the outputs
    agreements: dict[Task, Agreement]
    inputs: Mapping[str, Array]
    expected: Mapping[Value, Array]
    found: Mapping[Value, Array]

    @property
    def severity(self) -> tuple[bool, int, int, float]:
        changed = sum(agreement.changed for agreement in self.agreements.values())
        near_ties = sum(agreement.near_ties for agreement in self.agreements.values())
        return not self.passed, changed, near_ties, self.error


@dataclass
class Comparison:
    title: str
    tolerance: Tolerance
    runtime: str = ""  # with its version
    is_untrained: bool = False
    is_rgb: bool = False  # the order of the channels of its images
    counted: set[Value] | None = None  # the blobs that decide, if not all do
    samples: int = 0
    failures: int = 0
    failed_samples: list[str] = field(default_factory=list)  # the first of them
    findings: dict[Value, Finding] = field(default_factory=dict)  # the worst of each blob
    agreements: dict[Task, Agreement] = field(default_factory=dict)
    worst: list[Exhibit] = field(default_factory=list)
    remarks: list[Diagnostic] = field(default_factory=list)
    load_seconds: float = 0
    run_seconds: float | None = None

    @property
    def passed(self) -> bool:
        return not self.failures and all(found.severity != "error" for found in self.remarks)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return self.remarks + self._excuses() if self.passed else self.remarks

    @property
    def summary(self) -> str:
        """The verdict and its figures, in one line."""
        if self.passed:
            text = f"{self.title} agrees with the source {self._figures()}"
        elif self.failures and not self.failed_samples:
            text = f"{self.title} differs from the source over {counted(self.samples, 'sample')}"
        elif self.failures:
            text = f"{self.title} differs from the source in {self.failures:,}"
            text += f" of {counted(self.samples, 'sample')}"
        else:
            text = f"{self.title} could not be checked"
        return f"{text}; the weights are untrained" if self.is_untrained else text

    def _figures(self) -> str:
        limit = self.tolerance.limit
        errors: list[float] = []
        inner: list[float] = []
        for value, (gap, _) in self.findings.items():
            counts = self.counted is None or value in self.counted
            (errors if counts else inner).append(gap.error)
        agreed = [error for error in errors if error <= limit]
        are_outputs = self.counted and all(map(_is_output, self.counted))
        text = f"in {counted(len(errors), 'output' if are_outputs else 'blob')}"
        text += f" of {self.samples:,} samples" if self.samples > 1 else ""
        text += f", to {max(agreed):.2g}" if agreed else ""
        text += f" (allowed: {limit:g})"
        text += " in relative L2 error" if self.tolerance.precision == "int8" else ""
        if agreed != errors:
            text += (
                f"; rounding explains {len(errors) - len(agreed)} off by up to {max(errors):.2g}"
            )
        if max(inner, default=0) > limit:
            text += f"; other blobs, which do not count, are off by up to {max(inner):.2g}"
        return text

    @property
    def decisions(self) -> list[str]:
        """A line for each output that decides something."""
        return [
            f"{task.name}: {line}"
            for task, total in self.agreements.items()
            for line in (task.summary(total), task.accuracy(total))
            if line
        ]

    def add(
        self, sample: str, reference: Reference, found: Mapping[Value, Array], seen: Judgement
    ) -> None:
        self.samples += 1
        self.is_untrained = reference.graph.is_untrained
        self.is_rgb = any(node.op.order == "rgb" for node in reference.graph.find(ops.Input))
        passed = seen.first_failure is None
        if not passed:
            self.failures += 1
            self.failed_samples = [*self.failed_samples, sample][:_NAMED_FAILURES]
        for value, finding in seen.findings.items():
            self.findings[value] = finding.worst_with(self.findings.get(value, finding))
        for task, agreement in seen.agreements.items():
            self.agreements.setdefault(task, Agreement()).add(agreement)

        outputs = [x for x in reference.graph.outputs.values() if x in seen.findings]
        error = max((seen.findings[x].difference.error for x in outputs), default=0)
        deciding = [task.output for task in seen.agreements if task.output in found]
        arrays = ({x: run[x] for x in deciding} for run in (reference.arrays, found))
        exhibit = Exhibit(sample, passed, error, seen.agreements, reference.inputs, *arrays)
        ranked = sorted([*self.worst, exhibit], key=lambda each: each.severity, reverse=True)
        self.worst = ranked[:_EXHIBITS]

    def fail_all(self, fault: Diagnostic) -> None:
        """Records a fault that shows only in the sum of the samples."""
        self.failures = self.samples
        self.worst = [exhibit._replace(passed=False) for exhibit in self.worst]
        self.remarks.append(fault)

    def _excuses(self) -> list[Diagnostic]:
        """A warning for each output that differs from the source's, but passes as rounding."""
        tied = {task.output: total.near_ties for task, total in self.agreements.items()}
        warnings = []
        for value, (gap, verdict) in self.findings.items():
            if tied.get(value):
                what = f"{Verdict.CLOSE_CALL.value}, at {counted(tied[value], 'near-tie')}"
            elif verdict.is_rounding and _is_output(value):
                what = f"it is off by {gap.error:.2g} though every layer is right: {verdict.value}"
            else:
                continue
            message = f"in `{value.name}` of {self.title}, {what}"
            warnings.append(Diagnostic("warning", "rounding", message, value.node.origin.span))
        return warnings


def _is_output(value: Value) -> bool:
    return value in value.graph.outputs.values()
