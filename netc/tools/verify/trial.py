"""Runs the source and a build on each sample that the command line gives."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from netc.driver.compiler import Compiled
from netc.driver.job import Job
from netc.driver.samples import Samples
from netc.frontends.model import Model
from netc.ir import Array, Value, interpreter
from netc.support.diagnostics import Diagnostic, NetcError, Report, error, listing
from netc.tools.verify.blame import mismatch
from netc.tools.verify.comparison import Comparison
from netc.tools.verify.difference import Tolerance
from netc.tools.verify.dumps import Dump
from netc.tools.verify.examiner import Examiner, median_seconds, on
from netc.tools.verify.judge import judge
from netc.tools.verify.labels import Labels
from netc.tools.verify.made_up import complete_inputs, holds_images
from netc.tools.verify.quantized import Int8Examiner
from netc.tools.verify.reference import Reference
from netc.tools.verify.subject import Subject
from netc.tools.verify.tasks import tasks_of
from netc.tools.verify.tasks.classes import Classifier

_OTHER_MEANING = "unless the weights or inputs differ, its writer computes this layer another way"
_REAL_SAMPLE = "pass a real sample with `--input`"
_PIXELS = "made-up pixels from 0 to 255"


class Case(NamedTuple):
    sample: str  # empty where it has no file
    samples: int  # how many were given
    reference: Reference
    dumped: dict[Value, Array] | None = None
    labels: Mapping[Classifier, int] = {}  # the true class
    paths: Mapping[str, Path] = {}  # by input


@dataclass
class Trial:
    inputs: Sequence[str] = ()  # as `--input` takes them
    against: Path | None = None
    tolerance: float | None = None
    labels: Path | None = None
    files: list[Path] = field(default_factory=list)  # all that was read
    made_up: list[str] = field(default_factory=list)  # the inputs that were not given
    is_timed: bool = False
    count: int = 0  # of the samples that were run
    source_seconds: float | None = None

    def verify(self, compiled: Compiled) -> list[Comparison]:
        with Subject(compiled) as subject:
            return self.examine(subject)

    def examine(self, subject: Subject, runtimes: Sequence[str | None] = ()) -> list[Comparison]:
        """Compares the source with the dump, if there is one, and with each runtime."""
        compiled, comparisons = subject.compiled, []
        examiners = [examiner_of(subject, x, self.tolerance) for x in runtimes or [None]]
        for case in self.cases(compiled.model, compiled.job, subject.precision):
            if case.dumped is not None:
                comparisons.append(self._against_dump(case.reference, case.dumped))
            for examiner in examiners:
                examiner.examine(case.sample, case.reference, case.labels)
            if self.is_timed and self.source_seconds is None:
                self._time(case.reference, examiners)
            if all(examiner.has_stopped for examiner in examiners):
                break
        for examiner in examiners:
            examiner.finish()
            comparisons.append(examiner.comparison)
        for comparison in comparisons:
            comparison.remarks += _if_nothing_was_compared(comparison)
            if comparison.failed_samples == [_PIXELS]:
                message = "a 16-bit build is also tried on pixels, unless an image is given"
                comparison.remarks.append(
                    Diagnostic("note", "made-up-inputs", message, help=_REAL_SAMPLE)
                )
        return comparisons

    def _time(self, reference: Reference, examiners: Sequence[Examiner]) -> None:
        graph, inputs = reference.graph, reference.inputs
        self.source_seconds = median_seconds(lambda: interpreter.run(graph, inputs))
        for examiner in examiners:
            examiner.time(inputs)

    def cases(self, model: Model, job: Job, precision: str) -> Iterator[Case]:
        """The source's run on each sample, completed from the dump or by made-up inputs."""
        graph, report = model.graph, job.report
        labels = Labels(self.labels, tasks_of(graph)) if self.labels else None
        self.inputs = self.inputs or (labels.inputs if labels else ())
        if precision == "int8" and not self.inputs and self.against is None:
            yield from self._held_out(model, job)
            return
        samples = Samples(self.inputs, model, job.options, report)
        classes = labels.assign(samples.files, report) if labels else {}
        dump = None
        if self.against is not None:
            samples.only("--against")
            dump = Dump(self.against, graph)
        for done, sample in enumerate(samples):
            if len(samples) > 1:
                report.progress(sample.name, done, len(samples))
            given = dump.inputs(graph, sample.arrays) if dump else sample.arrays
            self.made_up = [name for name in graph.inputs if name not in given]
            if not done:  # by now a data layer's mean file has been read too
                self.files = [*samples.files, *(dump.files if dump else ())]
            progress = report if len(samples) == 1 else Report()
            reference = self._run(sample.name, given, model, job, progress)
            label = next((classes[x] for x in sample.paths.values() if x in classes), None)
            truth = {} if labels is None or label is None else dict.fromkeys(labels.tasks, label)
            dumped = dump.beside(graph) if dump else None
            yield Case(sample.name, len(samples), reference, dumped, truth, sample.paths)
        images = {name for name, value in graph.inputs.items() if holds_images(value)}
        if precision in ("float16", "bfloat16") and images and images.isdisjoint(given):
            reference = self._run(_PIXELS, given, model, job, report, pixels=True)
            yield Case(_PIXELS, len(samples), reference)
        if self.made_up and any(node.op.defines for node in graph.nodes):
            message = "the inputs are made up, and what picks boxes or rows may find none in noise"
            report.note("made-up-inputs", message, help=_REAL_SAMPLE)

    def _held_out(self, model: Model, job: Job) -> Iterator[Case]:
        """Runs the source on the samples of `--calibrate` that the quantiser only measured on."""
        if job.context.samples is None:
            message = "an int8 build can be checked only on samples like those of its calibration"
            raise error("missing-input", message, help="pass some with `--input`")
        _, samples = job.context.samples
        for name, given in samples.runs("verifying"):
            yield Case(name, len(samples), self._run(name, given, model, job, Report()))

    def _run(
        self,
        sample: str,
        given: Mapping[str, Array],
        model: Model,
        job: Job,
        progress: Report,
        *,
        pixels: bool = False,
    ) -> Reference:
        advice = _REAL_SAMPLE if self.made_up else ""
        try:
            sizes = model.declared_sizes
            inputs = complete_inputs(model.graph, given, job.options, sizes, pixels=pixels)
            reference = Reference(model.graph, inputs, progress)
            self.count += 1
            reference.check_has_numbers(advice)
        except NetcError as failure:
            raise NetcError(*(on(sample, found) for found in failure.diagnostics)) from None
        if blind := [name for name, x in reference.outputs.items() if not np.isfinite(x).all()]:
            message = f"the source has NaN or infinity in parts of {listing(blind)}"
            job.report.warn("not-finite", f"{message}, where no fault can show", help=advice)
        return reference

    def _against_dump(self, reference: Reference, dumped: Mapping[Value, Array]) -> Comparison:
        comparison = Comparison("dump", Tolerance.of("float32", self.tolerance))
        seen = judge(reference, dumped, comparison.tolerance)
        comparison.add(str(self.against), reference, dumped, seen)
        if seen.first_failure is not None:
            comparison.remarks.append(mismatch(seen, reference, "from the dump", _OTHER_MEANING))
        return comparison


def examiner_of(
    subject: Subject, runtime: str | None, limit: float | None, *, every_layer: bool = True
) -> Examiner:
    if subject.precision == "int8":
        return Int8Examiner(subject, runtime, limit)
    return Examiner(subject, runtime, limit, every_layer=every_layer)


def _if_nothing_was_compared(comparison: Comparison) -> list[Diagnostic]:
    """An error if only a detector's output can be read, and it finds nothing."""
    totals = comparison.agreements.items()
    empty = {task.output for task, total in totals if task.is_discrete and not total.counts.total()}
    if not comparison.passed or comparison.findings.keys() - empty:
        return []
    message = f"nothing was compared in {comparison.title}, as the samples give no box"
    return [Diagnostic("error", "missing-input", message, help=_REAL_SAMPLE)]
