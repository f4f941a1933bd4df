"""The driver: a front end, the passes, a target."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, runtime_checkable

from netc.driver.options import Options, StrPath
from netc.driver.samples import check_inputs, read_mean
from netc.formats.identify import identify
from netc.frontends import read_model
from netc.frontends.model import Model
from netc.ir import Array, Graph
from netc.ir.types import plain_shape
from netc.passes import manager
from netc.passes.context import Context
from netc.support import files
from netc.support.diagnostics import Diagnostic, Report, error

if TYPE_CHECKING:
    from netc.formats.caffe2.nets import Nets

Watcher: TypeAlias = Callable[[manager.Step, Graph], None]


@dataclass(repr=False, eq=False)
class Compiled:
    """A model, ready to be saved, loaded or run. Only what docs/python.md names is public."""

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
    def sources(self) -> list[Path]:
        """Every file that was read."""
        return self.model.files

    @property
    def default_path(self) -> Path:
        """Where the command line writes without `-o`. It prints what is meant to be read."""
        return self._stem_path if self.context.options.format == "binary" else Path("-")

    @property
    def _stem_path(self) -> Path:
        return Path(self.context.options.model.stem + self.context.target.suffix)

    def emit(self, path: Path) -> files.Files:
        return self.context.target.emit(self.graph, path)

    def save(self, path: StrPath | None = None) -> list[Path]:
        """Writes the output and its companions, all or none, and returns their paths."""
        contents = self.emit(self._stem_path if path is None else Path(path))
        files.save(contents, sources=self.sources)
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


@runtime_checkable
class TakesNetDef(Protocol):
    """A target that can work on a NetDef itself, which keeps unknown operators and arguments."""

    def keeps_netdef(self, nets: Nets) -> bool:
        """Whether to leave these nets unlowered. Asked only where no option needs the IR."""

    def emit_netdef(self, nets: Nets, path: Path) -> files.Files: ...


class Unlowered(Compiled):
    """A NetDef that goes to its target as it is. Asking for its graph lowers it after all."""

    def __init__(self, context: Context, target: TakesNetDef, nets: Nets) -> None:
        self.context, self.nets, self._target = context, nets, target

    @cached_property
    def model(self) -> Model:  # type: ignore[override]
        return prepare(self.context)

    @cached_property
    def graph(self) -> Graph:  # type: ignore[override]
        return self.model.graph

    @property
    def sources(self) -> list[Path]:
        return list(self.nets.files)

    def emit(self, path: Path) -> files.Files:
        return self._target.emit_netdef(self.nets, path)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        message = "the NetDef is written as it is, so there is no compiled net to run or verify"
        raise error("no-runtime", message, help="`-O2` or `--input-shape` compiles it")


def compile(model: StrPath, weights: StrPath | None = None, **options: Any) -> Compiled:
    """Compiles a model, or raises `NetcError`. docs/python.md lists the options."""
    return build(
        Options(Path(model), None if weights is None else Path(weights), **options), Report()
    )


def build(options: Options, report: Report, watch: Watcher = lambda step, graph: None) -> Compiled:
    """`watch` sees the graph after each pass."""
    context = Context.of(options, report)
    if unlowered := _unlowered(context):
        report.stop_on_errors()
        return unlowered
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
    for step in manager.steps(manager.edits(options), model.graph, context):
        watch(step, model.graph)
    return model


def optimise(source: Graph, context: Context, watch: Watcher = lambda step, graph: None) -> Graph:
    """A copy of `source` that is ready for the target."""
    graph = source.copy()
    for step in manager.steps(manager.plan(context), graph, context):
        watch(step, graph)
    context.report.stop_on_errors()
    return graph


def _unlowered(context: Context) -> Unlowered | None:
    options, target = context.options, context.target
    optimises = options.opt == 2 or options.passes is not None
    if optimises or options.input_shapes or options.outputs or manager.edits(options):
        return None
    if not isinstance(target, TakesNetDef) or identify(options) != "caffe2":
        return None
    from netc.formats.caffe2.nets import Nets

    nets = Nets.read(options)
    return Unlowered(context, target, nets) if target.keeps_netdef(nets) else None


def _shapes(values: Mapping[str, Any]) -> dict[str, tuple[int | str, ...]]:
    return {name: plain_shape(value.shape) for name, value in values.items()}
