"""The build under test: its files, and their loading into a runtime."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

import numpy as np

from netc.driver.compiler import Compiled, Unlowered
from netc.driver.job import Job
from netc.ir import Array, Blob, Graph, Value
from netc.support import files
from netc.support.diagnostics import NetcError, Report, error
from netc.support.names import Namer
from netc.targets.artifact import Artifact
from netc.targets.target import Runner
from netc.tools.verify.built import c_precision
from netc.tools.verify.onnx_file import OnnxFile
from netc.tools.verify.reference import blobs_of, last_versions


class Loaded(NamedTuple):
    """A model in a runtime. `values` has the source's value that each output stands for."""

    runtime: str
    runner: Runner
    values: Mapping[str, Value]

    def run(self, inputs: Mapping[str, Array]) -> dict[Value, Array]:
        with _catching(self.runtime), np.errstate(over="ignore"):
            outputs = self.runner(inputs)
            return {x: np.asarray(outputs[name], np.float32) for name, x in self.values.items()}


class _Saved(NamedTuple):
    artifact: Artifact
    values: Mapping[str, Value]


class Subject:
    """The build under test: a fresh one, or the file `existing`. It is a context manager."""

    def __init__(self, compiled: Compiled, existing: Path | None = None) -> None:
        rebuilt = _rebuilt(compiled, existing) if existing else compiled
        # Whether netc's passes lead to these very bytes, so that each of them can be examined.
        self.is_fresh = rebuilt is not None and not isinstance(rebuilt, Unlowered)
        self.compiled, self.existing = rebuilt or compiled, existing
        self.source, self.target = compiled.model.graph, compiled.job.target
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @cached_property
    def _artifact(self) -> Artifact:
        compiled = self.compiled
        return Artifact(compiled.graph, self.existing) if self.existing else compiled.artifact()

    @property
    def path(self) -> Path:
        return self._artifact.path

    @property
    def is_foreign(self) -> bool:
        """Whether another converter wrote it."""
        return self._onnx is not None and self._onnx.producer != "netc"

    @property
    def files(self) -> list[Path]:
        if self._onnx:
            return [self.path, *self._onnx.companions]
        return [path for path in self.compiled.emit(self.path) if path.is_file()]

    @cached_property
    def precision(self) -> str:
        if self.existing and self._onnx:
            return self._onnx.precision
        stated = self.existing and self.target.name == "c" and c_precision(self.existing)
        return stated or self.compiled.job.options.settings.precision

    def load(self, runtime: str | None = None) -> Loaded:
        """Loads the build as it is shipped. Without `runtime`, in the target's own."""
        if self._onnx:
            self._onnx.check(self.source)
        return self._load(_Saved(self._artifact, self.source.outputs), runtime)

    def load_probe(self, runtime: str | None = None) -> Loaded:
        """Loads a copy that has every blob which it still computes as an output."""
        return self._load(self._probe, runtime)

    def _load(self, saved: _Saved, runtime: str | None) -> Loaded:
        with _catching(runtime or self.target.name):
            if not self._onnx:
                runner = self.target.runner(saved.artifact)
                return Loaded(self.target.name, runner, saved.values)
            file = self._onnx if saved.artifact is self._artifact else OnnxFile(saved.artifact.path)
            return Loaded(*file.load(runtime or "onnxruntime", saved.values), saved.values)

    @cached_property
    def _onnx(self) -> OnnxFile | None:
        return OnnxFile(self.path) if self.target.name == "onnx" else None

    @cached_property
    def _probe(self) -> _Saved:
        if self.is_fresh:
            return self._rebuilt_probe()
        if not self._onnx:
            raise error("no-runtime", "these options do not give this file")
        blobs = last_versions(self.source)
        values = {name: blobs[name] for name in self._onnx.tensors if name in blobs}
        path = Path(self._stack.enter_context(TemporaryDirectory(prefix="netc-")), "probe.onnx")
        with _catching("onnx"):
            self._onnx.save_with_outputs(values, path)
        return _Saved(Artifact(self.compiled.graph, path), values | self.source.outputs)

    def _rebuilt_probe(self) -> _Saved:
        """Builds again with the blobs as outputs, which are added only after all the rewriting."""
        job, graph = silent(self.compiled.job), self.source.copy()
        plan, blobs = job.plan, blobs_of(self.source)
        rewrites = len(plan) - len(job.target.finishing)
        list(job.steps(plan[:rewrites], graph))

        values, visible = dict(self.source.outputs), _visible(self.compiled.graph) & blobs.keys()
        taken = {*graph.outputs.values(), *graph.inputs.values()}
        namer = Namer([*graph.inputs, *graph.outputs, *(blob.name for blob in blobs)])
        for value in [value for node in graph.nodes for value in node.outputs]:
            if value.blob and value.blob in visible and value not in taken:
                graph.add_output(name := namer("probe"), value)
                values[name] = blobs[value.blob]
        list(job.steps(plan[rewrites:], graph))
        job.report.stop_on_errors()
        return _Saved(Compiled.of(job, self.compiled.model, graph).artifact(), values)


def _rebuilt(compiled: Compiled, existing: Path) -> Compiled | None:
    """The build that has the bytes of `existing`, if these options or another `-O` give one."""
    if isinstance(compiled, Unlowered):
        return None
    for build in _variants(compiled):
        with suppress(NetcError):
            contents = build.emit(existing).items()
            if all(x.is_file() and files.sha256(x) == sha256(chunks) for x, chunks in contents):
                return build
    return None


def _variants(compiled: Compiled) -> Iterator[Compiled]:
    yield compiled
    options = compiled.job.options
    if options.target == "onnx":  # its layers can be read whoever made it
        return
    for opt in dict.fromkeys([options.build.opt, 2, 1, 0]):
        graph = compiled.graph if opt == options.build.opt else None
        for more in [{}, {"embed_weights": True}] if options.target == "c" else [{}]:
            with suppress(NetcError):
                job = silent(compiled.job, opt=opt, **more)
                graph = graph or job.optimise(compiled.model.graph)
                yield Compiled.of(job, compiled.model, graph)


def silent(job: Job, **options: object) -> Job:
    """A copy of the job that reports nothing, and neither measures nor calibrates again."""
    copy = Job(job.options.recorded().replace(**options), Report())
    copy.context.calibration = job.context.calibration
    return copy


def sha256(chunks: Iterable[files.Chunk]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def _visible(graph: Graph) -> set[Blob]:
    """The blobs that reach memory. To ask for one inside a fused kernel would split the kernel."""
    return {
        value.blob
        for node in graph.nodes
        for value in node.outputs
        if value.blob and not (node.group and all(user.group is node.group for user in value.users))
    }


@contextmanager
def _catching(runtime: str) -> Iterator[None]:
    """Turns whatever a runtime raises on a faulty build into a diagnostic."""
    try:
        yield
    except (NetcError, MemoryError):
        raise
    except Exception as fault:
        reason = " ".join(f"{type(fault).__name__}: {fault}".split())
        raise error("runtime-failed", f"the build fails in {runtime}: {reason}") from fault
