"""The stages of one compilation: a front end, the edits, and the passes for a target."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from netc.driver.arrays import read_array, read_mean
from netc.driver.dependence import constant_outputs
from netc.driver.dynamic import loosen
from netc.driver.options import Options
from netc.formats.safetensors import is_safetensors
from netc.frontends import read_model
from netc.frontends.model import Model
from netc.frontends.reading import Reading
from netc.ir import Graph, ops
from netc.ir.requirements import requirements_of
from netc.passes import manager
from netc.passes.context import Context
from netc.support.diagnostics import Report
from netc.targets import target_class
from netc.targets.settings import WithInt8
from netc.targets.target import Target

Watcher: TypeAlias = Callable[[manager.PassRun, Graph], None]


def _ignore(step: manager.PassRun, graph: Graph) -> None:
    pass


class Job:
    def __init__(self, options: Options, report: Report, watch: Watcher = _ignore) -> None:
        """`watch` sees the graph after each pass."""
        self.options, self.report, self.watch = options, report, watch
        self.sources: list[Path] = []  # what `compile` read besides the model
        self.target: Target[Any] = target_class(options.target)(
            options.settings, options.build, options.edits, report
        )
        self.context = Context(
            self.target,
            report,
            options.build,
            options.edits,
            options.reading.seed,
            has_output_order=bool(options.reading.outputs),
        )

    @cached_property
    def reading(self) -> Reading:
        """The options as front ends take them, with the files of `--set-blob` read."""
        given = self.options.reading
        arrays = {
            name: read_array(source) if isinstance(source, Path) else source
            for name, source in given.set_blobs.items()
        }
        return replace(given, set_blobs=arrays)

    def prepare(self, *, needs_values: bool = True) -> Model:
        """The model that the user means: lowered, with the edits that they asked for.

        Unless it `needs_values`, as a drawing does not, they may be fillers or zeros.
        """
        reading, edits = self.options.reading, self.options.edits
        needs_values = needs_values and not self.target.draws
        model = self._read(needs_values)
        self.report.stop_on_errors()
        model.files += [source for source in reading.set_blobs.values() if isinstance(source, Path)]
        self.context.mean = read_mean(edits, model.files)
        self.context.set_by_user, self.target.reserved = model.set_by_user, model.reserved
        if reading.weights and is_safetensors(reading.weights) and not self.report.has_errors:
            self._take_back(model, reading.weights)
        graph = model.graph
        if needs_values and model.weights and not reading.allow_missing_weights:
            self.report.add(*constant_outputs(model, edits.reinit))
        self.report.stop_on_errors()
        graph.name = graph.name if edits.name is None else edits.name
        graph.phase = reading.phase
        self._run(manager.edits(self.context), graph)
        graph.is_untrained |= any(node.op.trained is None for node in graph.find(ops.Parameter))
        graph.requirements = requirements_of(graph)
        return model

    def _read(self, needs_values: bool) -> Model:
        reading, report = replace(self.reading, needs_values=needs_values), Report()
        try:
            model = read_model(reading, report)
            if reading.dynamic and not report.has_errors:
                model, report, _ = loosen(model, report, reading, self._try_edits)
        finally:
            self.report.extend(report)
        return model

    def _take_back(self, model: Model, path: Path) -> None:
        from netc.driver.torch_weights import take_back

        source = model.graph.copy()
        if self.options.edits.preprocesses:  # the module has that too, if it was asked for then
            list(manager.steps(["preprocess"], source, replace(self.context, report=Report())))
        jobs = (Job(Options.of(target="torch", opt=level), Report()) for level in (1, 0))
        forms = [job.optimise(source) for job in jobs]
        take_back(model, path, forms, self.reading, self.report)

    def _try_edits(self, graph: Graph) -> None:
        context = replace(self.context, report=Report(), mean=read_mean(self.options.edits, []))
        list(manager.steps(manager.edits(context), graph, context))

    def compile(self, model: Model) -> Graph:
        """The model's graph, optimised, and calibrated where the options ask for that."""
        if isinstance(settings := self.options.settings, WithInt8) and settings.calibrate:
            from netc.driver.calibrating import read_calibration

            self.context.max_error = settings.max_error
            self.sources = read_calibration(settings.calibrate, model, self.options, self.context)
        return self.optimise(model.graph)

    def optimise(self, source: Graph) -> Graph:
        """A copy of `source` that is ready for the target."""
        graph = source.copy()
        self._run(self.plan, graph)
        self.report.stop_on_errors()
        return graph

    @property
    def plan(self) -> tuple[str, ...]:
        return manager.plan(self.context)

    def steps(self, names: Iterable[str], graph: Graph) -> Iterator[manager.PassRun]:
        return manager.steps(names, graph, self.context)

    def _run(self, names: Iterable[str], graph: Graph) -> None:
        for step in self.steps(names, graph):
            self.watch(step, graph)
