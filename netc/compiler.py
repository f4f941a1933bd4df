"""The driver: a front end, the passes, a target."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

from netc import files
from netc.diagnostics import Diagnostic, Report
from netc.frontends import read_model
from netc.frontends.model import Model
from netc.ir import Array, Graph
from netc.options import Options, StrPath
from netc.passes import pipeline
from netc.passes.context import Context
from netc.samples import check_inputs, read_mean
from netc.targets import find_target

Watcher: TypeAlias = Callable[[pipeline.Step, Graph], None]


@dataclass(repr=False, eq=False)
class Compiled:
    """A model that is ready to be saved, loaded or run. Only what docs/python.md names is public."""

    context: Context
    model: Model  # before any pass that keeps the numbers
    graph: Graph

    @property
    def inputs(self) -> dict[str, tuple[int | str, ...]]:
        """The shape of each input, in order. A size that is known only at run time is a string."""
        return _shapes(self.graph.inputs)

    @property
    def outputs(self) -> dict[str, tuple[int | str, ...]]:
        return _shapes(self.graph.outputs)

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """The warnings and notes."""
        return tuple(self.context.report)

    @property
    def ir(self) -> str:
        return str(self.graph)

    @property
    def default_path(self) -> Path:
        return Path(self.context.options.model.stem + self.context.target.suffix)

    def emit(self, path: Path) -> files.Files:
        return self.context.target.emit(self.graph, path)

    def save(self, path: StrPath | None = None) -> list[Path]:
        """Writes the output and its companions, all or none, and returns their paths."""
        contents = self.emit(self.default_path if path is None else Path(path))
        files.save(contents, sources=self.model.files)
        return list(contents)

    def load(self) -> Any:
        """The model in its runtime: an onnxruntime session, or an `nn.Module`."""
        with self._saved() as path:
            return self.context.target.load(self.graph, path)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Runs the model once in its runtime. To run it often, `load` it."""
        checked = check_inputs(self.graph, inputs)
        with self._saved() as path:
            return self.context.target.run(self.graph, path, checked)

    @contextmanager
    def _saved(self) -> Iterator[Path]:
        with TemporaryDirectory(prefix="netc-", ignore_cleanup_errors=True) as folder:
            path = Path(folder, f"model{self.context.target.suffix}")
            self.save(path)
            yield path


def compile(model: StrPath, weights: StrPath | None = None, **options: Any) -> Compiled:
    """Compiles a model, or raises `NetcError`. docs/python.md lists the options."""
    return build(
        Options(Path(model), None if weights is None else Path(weights), **options), Report()
    )


def build(options: Options, report: Report, watch: Watcher = lambda step, graph: None) -> Compiled:
    """`watch` sees the graph after each pass."""
    context = Context(options, find_target(options, report), report)
    model = prepare(context, watch)
    return Compiled(context, model, optimise(model.graph, context, watch))


def prepare(context: Context, watch: Watcher = lambda step, graph: None) -> Model:
    """The model that the user means: lowered, with the edits that they asked for."""
    options = context.options
    model = read_model(options, context.report)
    context.report.stop_on_errors()
    context.mean = read_mean(options, model.files)
    if options.name is not None:
        model.graph.name = options.name
    for step in pipeline.steps(pipeline.edits(options), model.graph, context):
        watch(step, model.graph)
    return model


def optimise(source: Graph, context: Context, watch: Watcher = lambda step, graph: None) -> Graph:
    """A copy of `source` that is ready for the target."""
    graph = source.copy()
    for step in pipeline.steps(pipeline.plan(context), graph, context):
        watch(step, graph)
    context.report.stop_on_errors()
    return graph


def _shapes(values: Mapping[str, Any]) -> dict[str, tuple[int | str, ...]]:
    return {
        name: tuple(dim if isinstance(dim, int) else str(dim) for dim in value.shape)
        for name, value in values.items()
    }
