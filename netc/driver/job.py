"""The stages of one compilation: a front end, the edits, and the passes for a target."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

from netc.driver.dynamic import loosen
from netc.driver.options import Options
from netc.driver.samples import read_mean
from netc.frontends import read_model
from netc.frontends.model import Model
from netc.ir import Graph, ops
from netc.ir.requirements import requirements_of
from netc.passes import manager
from netc.passes.context import Context
from netc.support.diagnostics import Report
from netc.targets import target_class
from netc.targets.target import Target

Watcher: TypeAlias = Callable[[manager.Step, Graph], None]


def _ignore(step: manager.Step, graph: Graph) -> None:
    pass


class Job:
    def __init__(self, options: Options, report: Report, watch: Watcher = _ignore) -> None:
        """`watch` sees the graph after each pass."""
        self.options, self.report, self.watch = options, report, watch
        self.target: Target[Any] = target_class(options.target)(
            options.settings, options.build, options.edits, report
        )
        self.context = Context(
            self.target, report, options.build, options.edits, options.reading.seed
        )

    def prepare(self) -> Model:
        """The model that the user means: lowered, with the edits that they asked for."""
        reading, edits = self.options.reading, self.options.edits
        model = self._read()
        self.report.stop_on_errors()
        graph = model.graph
        self.context.mean = read_mean(edits, model.files)
        graph.name = graph.name if edits.name is None else edits.name
        graph.phase = reading.phase
        self._run(manager.edits(self.context), graph)
        graph.is_untrained = any(node.op.trained is None for node in graph.find(ops.Parameter))
        graph.requirements = requirements_of(graph)
        return model

    def _read(self) -> Model:
        reading, report = self.options.reading, Report()
        try:
            model = read_model(reading, report)
            if reading.dynamic and not report.has_errors:
                model, report, _ = loosen(model, report, reading, self._try_edits)
        finally:
            self.report.extend(report)
        return model

    def _try_edits(self, graph: Graph) -> None:
        context = replace(self.context, report=Report(), mean=read_mean(self.options.edits, []))
        list(manager.steps(manager.edits(context), graph, context))

    def optimise(self, source: Graph) -> Graph:
        """A copy of `source` that is ready for the target."""
        graph = source.copy()
        self._run(self.plan, graph)
        self.report.stop_on_errors()
        return graph

    @property
    def plan(self) -> tuple[str, ...]:
        return manager.plan(self.context)

    def steps(self, names: Iterable[str], graph: Graph) -> Iterator[manager.Step]:
        return manager.steps(names, graph, self.context)

    def _run(self, names: Iterable[str], graph: Graph) -> None:
        for step in self.steps(names, graph):
            self.watch(step, graph)
