"""The target `c`: what it spells, writes and runs."""

from __future__ import annotations

import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from netc.ir import Array, DType, Graph, Node, Op, Origin, Sensitivity, noise, ops
from netc.ir.schedule import Engine
from netc.passes.schedule.kernels import fuses_in_parts, kind_of
from netc.passes.schedule.machine import Kind, Machine
from netc.support.diagnostics import error
from netc.support.files import Files
from netc.targets.artifact import Artifact
from netc.targets.c import CSettings, engines, program
from netc.targets.c.machine import CPU
from netc.targets.c.plain import spells
from netc.targets.c.ranking import Ranking, prefers_integers
from netc.targets.c.weights import weights_paths
from netc.targets.target import Runner, Target
from netc.targets.timing import Timing, median

_HALVES = (DType.FLOAT16, DType.BFLOAT16)


class C(Target[CSettings]):
    engines = engines.CHOSEN
    takes_threads = True

    _ranking: Ranking | None = None
    _sensitivities: Mapping[Origin, Sensitivity] | None = None

    @property
    def machine(self) -> Machine:
        return CPU

    @property
    def tuning(self) -> tuple[str, ...]:
        return ("hoist-strides", "pool-first", "merge-siblings")

    @property
    def narrowing(self) -> tuple[str, ...]:
        return super().narrowing if self.dtype == "int8" else ()

    @property
    def scales_channels(self) -> bool:
        return True

    def prefers_integers(self, node: Node[Op]) -> bool:
        self._sensitivities = self._sensitivities or noise.by_layer(node.graph.source)
        return prefers_integers(node, max(self._sensitivities[x] for x in node.origins))

    @property
    def finishing(self) -> tuple[str, ...]:
        fusion = CPU.fusion if self.build.opt or self.dtype == "int8" else ()
        halving = ("narrow-weights",) if self.dtype in _HALVES else ()
        kernels = ("fit-kernels", *halving, "group-kernels", *fusion, "share-buffers")
        return ("freeze", "fold-constants", *kernels, "assign-engines")

    @property
    def drifts(self) -> tuple[type[Op], ...]:
        return ops.AvgPool, ops.Linear

    def spells(self, node: Node[Op]) -> bool:
        if isinstance(node.op, ops.Input):
            return node.output.dtype in (DType.FLOAT32, DType.UINT8)
        if any(x.dtype in _HALVES for x in (*node.inputs[:1], *node.outputs)):
            return False
        if fuses_in_parts(node, CPU):
            return False
        return kind_of(node, CPU) != Kind.COLD or spells.covers(node)

    def choose_engine(self, node: Node[Op], forced: str | None) -> Engine | None:
        if node.group and (self._ranking is None or node.group not in self._ranking.steps):
            self._ranking = Ranking(node.graph)
        if not (ranked := self._ranking.ranked(node) if self._ranking else []):
            return None
        named = (engine for engine in ranked if engine.name == forced)
        on_any_processor = (engine for engine in named if "bf16_pixels" not in dict(engine.config))
        return next(on_any_processor, ranked[0])

    def emit(self, graph: Graph, path: Path) -> Files:
        if path.suffix in (".h", ".weights") or not path.name:
            message = "`-o` names the C file, and the header and the weights are written beside it"
            raise error("bad-option", message, help=f"write `-o {path.stem or 'model'}.c`")
        weights, other = weights_paths(path)
        if weights.resolve() in {reserved.resolve() for reserved in self.reserved}:
            weights = other
        return program.program_files(
            graph, path, None if self.settings.embed_weights else weights, self.dtype
        )

    def listing(self, graph: Graph) -> str:
        return program.listing(graph)

    def load(self, artifact: Artifact, threads: int = 0) -> Any:
        return self.runner(artifact, threads)

    def runner(self, artifact: Artifact, threads: int = 0) -> Runner:
        from netc.targets.c.native import BuiltNet, NativeNet, ThreadPool

        if artifact.is_existing:
            return BuiltNet(artifact.path, threads)
        return NativeNet.of(artifact.graph, ThreadPool(threads))

    def time(
        self, artifact: Artifact, inputs: Mapping[str, Array], rounds: int, device: str
    ) -> Timing:
        """The parts are the steps of the schedule, as the net itself times them."""
        net = self.load(artifact, threads=1)
        seconds, traces = median(lambda: net(inputs), rounds), []
        net.time_steps()
        for _ in range(rounds):
            net(inputs)
            traces.append(net.steps())
        parts = [
            runs[0]._replace(seconds=statistics.median(run.seconds for run in runs))
            for runs in zip(*traces, strict=True)
        ]
        return Timing(f"C with {net.instruction_set} on one thread", seconds, parts)


TARGET = C
