"""The driver: a front end, the passes, a target."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from netc.driver.destination import Destination
from netc.driver.job import Job
from netc.driver.options import Options
from netc.driver.samples import check_inputs
from netc.formats.identify import identify
from netc.frontends.model import Model
from netc.ir import Array, Graph
from netc.ir.types import plain_shape
from netc.passes import manager
from netc.passes.quantize import SUFFIX
from netc.support import files
from netc.support.diagnostics import Diagnostic, Report, error
from netc.support.settings import StrPath
from netc.targets.artifact import Artifact

if TYPE_CHECKING:
    from netc.formats.caffe2.nets import Nets
    from netc.targets.target import Runner
    from netc.targets.timing import Timing


class Compiled:
    """A model, ready to be saved, loaded or run. Only what docs/python.md names is public."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._reads: list[files.Read] = []

    @classmethod
    def of(cls, job: Job, model: Model, graph: Graph | None = None) -> Compiled:
        """From a model that has been read, and optimised too if there is a `graph`."""
        compiled = cls(job)
        compiled.model, compiled.graph = model, graph or job.compile(model)
        compiled._reads = files.reads(model.files)
        return compiled

    @cached_property
    def model(self) -> Model:
        """Before any pass that keeps the numbers."""
        return self.job.prepare()

    @cached_property
    def graph(self) -> Graph:
        return self.job.compile(self.model)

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
        return tuple(self.job.report)

    @property
    def ir(self) -> str:
        return str(self.graph)

    @property
    def sources(self) -> list[Path]:
        """Every file that was read."""
        return [*self.model.files, *self.job.sources, *self.job.target.sources]

    @property
    def default_path(self) -> Path:
        """Where the command line writes without `-o`. It prints what is meant to be read."""
        target, model = self.job.target, self.job.options.reading.model
        return files.STANDARD_STREAM if target.is_printed else Path(model.stem + target.suffix)

    def emit(self, path: Path) -> files.Files:
        return self.job.target.emit(self.graph, path)

    def save(self, path: StrPath | None = None, *, force: bool = False) -> list[Path]:
        """Writes the output and its companions, all or none, and returns their paths."""
        options = self.job.options
        destination = Destination.choose(path, options, options.settings.suffixes, force=force)
        files.check_unchanged(self._mapped_sources())
        contents = self.emit(destination.path)
        files.check_room(destination.path, contents)
        files.save(
            contents,
            sources=self.sources,
            typed=destination.typed,
            force=force,
            reads=self._mapped_sources(),
        )
        return list(contents)

    def emit_calibration(self, path: Path) -> files.Files:
        if not (calibration := self.job.context.calibration):
            raise error("bad-option", "only a build with `--dtype int8` has a calibration to save")
        return {path: calibration.to_bytes()}

    def save_calibration(self, path: StrPath, *, force: bool = False) -> None:
        """Writes the file that `calibrate=` takes in place of the samples."""
        typed = files.typed(path, SUFFIX)
        files.save(
            self.emit_calibration(Path(path)),
            sources=self.sources,
            typed=typed,
            force=force,
            reads=(),
        )

    def _mapped_sources(self) -> list[files.Read]:
        """A program is free to rewrite or delete a source that the weights no longer look into."""
        return [read for read in self._reads if read.is_in_use]

    def load(self, threads: int = 0) -> Any:
        """The model in its runtime: an onnxruntime session, an `nn.Module`, or a function."""
        target = self.job.target
        if not isinstance(threads, Integral) or threads < 0:
            raise error("bad-option", f"`threads` takes a number from 0, not `{threads!r}`")
        if threads and not target.takes_threads:
            message = f"the target `{target.name}` has no threads of its own"
            raise error("bad-option", message, help="for PyTorch, call `torch.set_num_threads`")
        return target.load(self.artifact(), int(threads))

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Runs the model in its runtime, into which the first call loads it."""
        checked = check_inputs(self.graph, inputs)
        files.check_unchanged(self._mapped_sources())
        return self._runner(checked)

    @cached_property
    def _runner(self) -> Runner:
        return self.job.target.runner(self.artifact())

    def time(self, inputs: Mapping[str, Array], rounds: int, device: str = "cpu") -> Timing:
        return self.job.target.time(self.artifact(), inputs, rounds, device)

    def artifact(self) -> Artifact:
        files.check_unchanged(self._mapped_sources())
        return Artifact(self.graph, self._save_scratch)

    def _save_scratch(self, folder: Path) -> Path:
        path = folder / f"model{self.job.target.suffix}"
        files.save_scratch(self.emit(path))
        return path


class Unlowered(Compiled):
    """A NetDef that is written or drawn as it is. Asking for its graph lowers it after all."""

    def __init__(self, job: Job, nets: Nets, emit: Callable[[Nets, Path], files.Files]) -> None:
        super().__init__(job)
        self.nets, self._emit = nets, emit
        self._reads = files.reads(nets.files)

    @cached_property
    def graph(self) -> Graph:
        return self.model.graph

    @property
    def sources(self) -> list[Path]:
        return list(self.nets.files)

    def emit(self, path: Path) -> files.Files:
        return self._emit(self.nets, path)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        message = "the NetDef is written as it is, so there is no compiled net to run or verify"
        raise error("no-runtime", message, help="`-O2` or `--input-shape` compiles it")


@runtime_checkable
class TakesNetDef(Protocol):
    """A target that can work on a NetDef itself, which keeps unknown operators and arguments."""

    def emit_netdef(self, nets: Nets, path: Path) -> files.Files: ...


def compile(model: StrPath, weights: StrPath | None = None, **options: Any) -> Compiled:
    """Compiles a model, or raises `NetcError`. docs/python.md lists the options."""
    return build(Job(Options.of(model=model, weights=weights, **options), Report()))


def build(job: Job) -> Compiled:
    if unlowered := _unlowered(job):
        job.report.stop_on_errors()
        return unlowered
    return Compiled.of(job, job.prepare())


def _unlowered(job: Job) -> Unlowered | None:
    target, reading, passes = job.target, job.options.reading, job.options.build
    optimises = passes.opt == 2 or passes.passes is not None
    reshapes = reading.input_shapes or reading.dynamic or reading.outputs
    has_other_weights = reading.set_blobs or files.named_suffix(reading.weights) == ".safetensors"
    if optimises or reshapes or has_other_weights or manager.edits(job.context):
        return None
    if not (isinstance(target, TakesNetDef) or target.draws):
        return None
    if identify(reading.model, reading.weights) != "caffe2":
        return None
    from netc.frontends.caffe2 import can_lower
    from netc.frontends.caffe2.init_nets import read_nets

    nets = read_nets(reading)
    if isinstance(target, TakesNetDef):
        return Unlowered(job, nets, target.emit_netdef)
    from netc.driver.outline import Outline

    if can_lower(nets):
        return None
    return Unlowered(job, nets, lambda _, path: Outline.read(job.options).drawing().files(path))


def _shapes(values: Mapping[str, Any]) -> dict[str, tuple[int | str, ...]]:
    return {name: plain_shape(value.shape) for name, value in values.items()}
