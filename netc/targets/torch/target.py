"""The target `torch`: what it spells, writes and runs."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from netc.formats import safetensors
from netc.ir import Array, Graph, Node, Op, ops
from netc.support import extras
from netc.support.files import Files
from netc.targets.artifact import Artifact
from netc.targets.python import functional, source, weights
from netc.targets.target import Runner, Target
from netc.targets.timing import Timing
from netc.targets.torch import TorchSettings, modules, program


class Torch(Target[TorchSettings]):
    @property
    def drifts(self) -> tuple[type[Op], ...]:
        return ops.AvgPool, ops.Linear, ops.Softmax, ops.LogSoftmax

    def spells(self, node: Node[Op]) -> bool:
        return functional.spells.covers(node) or modules.stateful.covers(node)

    def emit(self, graph: Graph, path: Path) -> Files:
        definition = program.define(graph)
        tensors = {name: slot.array for name, slot in definition.members.slots.items()}
        text = program.file_text(graph, definition)
        return {path: [text.encode()], safetensors.beside(path): weights.chunks(graph, tensors)}

    def load(self, artifact: Artifact, threads: int = 0) -> Any:
        extras.require("loading a PyTorch model", "torch", "safetensors")
        path = artifact.path
        return source.execute(path.read_text(encoding="utf-8"), str(path)).load()

    def runner(self, artifact: Artifact, threads: int = 0) -> Runner:
        module, graph = self.load(artifact), artifact.graph
        from netc.targets.python import execution

        return lambda inputs: execution.run(module, graph, inputs)

    def time(
        self, artifact: Artifact, inputs: Mapping[str, Array], rounds: int, device: str
    ) -> Timing:
        from netc.targets.torch.timing import time_torch

        return time_torch(self.load(artifact), artifact.graph, inputs, rounds, device)


TARGET = Torch
