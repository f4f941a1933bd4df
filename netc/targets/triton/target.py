"""The target `triton`: what it spells, writes and runs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from netc.formats import safetensors
from netc.ir import Array, Graph, Node, Op, ops
from netc.ir.schedule import Engine
from netc.passes import Build
from netc.passes.edits import Edits
from netc.passes.schedule.kernels import fuses_in_parts, kind_of
from netc.passes.schedule.machine import GPU, Kind, Machine
from netc.support import extras
from netc.support.diagnostics import Report, error
from netc.support.files import Files
from netc.targets.artifact import Artifact
from netc.targets.python import functional, source, weights
from netc.targets.target import Runner, Target
from netc.targets.timing import Timing
from netc.targets.triton import TritonSettings, elementwise, module, tuning
from netc.targets.triton.ranking import EngineRanking
from netc.targets.triton.tuning import Table


class Triton(Target[TritonSettings]):
    engines = ("triton", "cudnn", "cublas")

    def __init__(
        self, settings: TritonSettings, build: Build, edits: Edits, report: Report
    ) -> None:
        super().__init__(settings, build, edits, report)
        self._ranking: EngineRanking | None = None
        self._measured: Table = {}
        if settings.device and not re.fullmatch(r"cuda(:(0|[1-9]\d?))?", settings.device):
            message = f"the device is `cuda` or `cuda:N`, not `{settings.device}`"
            report.add(error("bad-option", message))
        if settings.tuning_file and (Path(settings.tuning_file).exists() or not settings.tune):
            self._measured = tuning.read(Path(settings.tuning_file))

    @property
    def widens(self) -> tuple[type[Op], ...]:
        return (ops.LRN,)

    @cached_property
    def machine(self) -> Machine:
        """The GPU, with only the pointwise ops that the kernels can spell."""
        spelled = frozenset(kind for kind in GPU.pointwise if kind in elementwise.spells)
        return replace(GPU, pointwise=spelled)

    @property
    def sources(self) -> list[Path]:
        file = self.settings.tuning_file
        return [file] if file and not self.settings.tune else []

    @property
    def tuning(self) -> tuple[str, ...]:
        return ("hoist-strides", "pool-first", "merge-siblings", "pad-channels")

    @property
    def finishing(self) -> tuple[str, ...]:
        grouping = ("group-kernels", *(self.machine.fusion if self.build.opt == 2 else ()))
        return ("freeze", "fold-constants", *grouping, "share-buffers", "assign-engines")

    @property
    def drifts(self) -> tuple[type[Op], ...]:
        return ops.AvgPool, ops.Linear, ops.Softmax, ops.LogSoftmax

    def spells(self, node: Node[Op]) -> bool:
        if fuses_in_parts(node, self.machine):
            return False
        return kind_of(node, self.machine) != Kind.COLD or functional.spells.covers(node)

    def choose_engine(self, node: Node[Op], forced: str | None) -> Engine | None:
        if node.group is None:
            return None
        if self._ranking is None or node.group not in self._ranking.steps:
            self._ranking = self._rank(node.graph)
        engine = self._ranking.best(node, forced)
        requests = (request.rpartition("=")[0] for request in self.settings.engines)
        if engine and engine.name != forced and set(requests) & set(self.op_types(node)):
            message = f"the engine `{forced}` cannot run {node.origin}, so `{engine.name}` does"
            self.report.warn("unused-option", message, node.origin.span)
        return engine

    def _rank(self, graph: Graph) -> EngineRanking:
        ranking = EngineRanking(graph, self.settings)
        if self.settings.tune:
            extras.require("`--tune`", "torch", "safetensors", "triton")
            from netc.targets.triton import tuner

            self._measured |= tuner.measure(ranking, self.settings, self.report)
        if self.settings.tune or self.settings.tuning_file:
            ranking.prefer(self._measured, self.report)
        return ranking

    def emit(self, graph: Graph, path: Path) -> Files:
        stored = safetensors.beside(path)
        generated = module.generate(graph, self.settings, stored.name)
        packed = weights.chunks(graph, generated.weights, layout="triton")
        files = {path: [generated.text.encode()], stored: packed}
        if self.settings.tune:
            saved = Path(self.settings.tuning_file or path.with_suffix(".tuning.json"))
            if saved.resolve() in (path.resolve(), stored.resolve()):
                raise error("bad-option", f"`{saved}` cannot be both the tuning file and an output")
            files[saved] = tuning.chunks(self._measured)
        return files

    def listing(self, graph: Graph) -> str:
        """The source without the runtime, which is the same in every module."""
        return module.generate(graph, self.settings).network

    def load(self, artifact: Artifact, threads: int = 0) -> Any:
        return _load(_imported(artifact.path))

    def runner(self, artifact: Artifact, threads: int = 0) -> Runner:
        network, graph = _load(generated := _imported(artifact.path)), artifact.graph
        from netc.targets.python import execution

        captured: set[object] = set()

        def run(inputs: Mapping[str, Array]) -> dict[str, Array]:
            shapes = tuple(np.shape(inputs[name]) for name in graph.inputs)
            try:
                # The call that captures also runs the kernels one by one. So a later one counts,
                # and what the first left in the arena must not pass for its results.
                if network.captures and shapes not in captured:
                    execution.run(network, graph, _with_other_images(inputs))
                    captured.add(shapes)
                return execution.run(network, graph, inputs)
            except generated.ReplayError as fault:
                raise error("bad-replay", str(fault)) from None

        return run

    def time(
        self, artifact: Artifact, inputs: Mapping[str, Array], rounds: int, device: str
    ) -> Timing:
        from netc.targets.triton.timing import time_triton

        return time_triton(self.load(artifact), artifact.graph, inputs, rounds)


def _imported(path: Path) -> Any:
    extras.require("loading Triton kernels", "torch", "safetensors", "triton")
    return source.execute(path.read_text(encoding="utf-8"), str(path))


def _load(generated: Any) -> Any:
    try:
        return generated.load()
    except generated.NoDeviceError as fault:
        raise error("no-gpu", str(fault)) from None


def _with_other_images(inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Flips the images. Labels and regions stay, since not every number is a valid one."""
    return {name: np.flip(x) if np.ndim(x) == 4 else x for name, x in inputs.items()}


TARGET = Triton
