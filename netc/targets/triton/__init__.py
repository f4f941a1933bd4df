"""Fused Triton kernels, with their weights in safetensors. Writing them imports no torch."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from netc.driver.options import Options
from netc.formats import safetensors
from netc.ir import Array, Graph, Node, Op, ops
from netc.ir.schedule import Engine
from netc.passes.schedule.kernels import FUSION, POINTWISE_PARTS, Kind, kind_of
from netc.support import extras
from netc.support.diagnostics import Report, error
from netc.support.files import Files
from netc.targets import Target
from netc.targets.python import functional, source
from netc.targets.triton import module, tuning
from netc.targets.triton.choice import Choices
from netc.targets.triton.tuning import Table


class Triton(Target):
    suffix = ".py"
    honours = ("dtype", "engines", "device", "tf32", "tune", "tuning_file")
    widens = (ops.LRN,)
    engines = ("triton", "cudnn", "cublas")

    def __init__(self, options: Options, report: Report) -> None:
        super().__init__(options, report)
        self._choices: Choices | None = None
        self._measured: Table = {}
        if options.device and not re.fullmatch(r"cuda(:(0|[1-9]\d?))?", options.device):
            message = f"the device is `cuda` or `cuda:N`, not `{options.device}`"
            report.add(error("bad-option", message))
        if options.tuning_file and (Path(options.tuning_file).exists() or not options.tune):
            self._measured = tuning.read(Path(options.tuning_file))

    @property
    def tuning(self) -> tuple[str, ...]:
        return ("hoist-strides", "pool-first", "merge-siblings", "pad-channels")

    @property
    def finishing(self) -> tuple[str, ...]:
        grouping = ("group-kernels", *(FUSION if self.options.opt == 2 else ()))
        return ("freeze", "fold-constants", *grouping, "share-buffers", "assign-engines")

    def spells(self, node: Node[Op]) -> bool:
        if isinstance(node.op, POINTWISE_PARTS):
            return isinstance(node.op, ops.ReLU)
        return kind_of(node) != Kind.COLD or functional.spells(node)

    def choose_engine(self, node: Node[Op], forced: str | None) -> Engine | None:
        if node.group is None:
            return None
        if self._choices is None or node.group not in self._choices.steps:
            self._choices = self._rank(node.graph)
        engine = self._choices.best(node, forced)
        requests = (request.rpartition("=")[0] for request in self.options.engines)
        if engine and engine.name != forced and set(requests) & set(self.op_types(node)):
            message = f"the engine `{forced}` cannot run {node.origin}, so `{engine.name}` does"
            self.report.warn("unused-option", message, node.origin.span)
        return engine

    def _rank(self, graph: Graph) -> Choices:
        choices = Choices(graph, self.options)
        if self.options.tune:
            extras.require("`--tune`", "torch", "safetensors", "triton")
            from netc.targets.triton import tuner

            self._measured |= tuner.measure(choices, self.options, self.report)
        if self.options.tune or self.options.tuning_file:
            choices.prefer(self._measured, self.report)
        return choices

    def emit(self, graph: Graph, path: Path) -> Files:
        weights = safetensors.beside(path)
        generated = module.generate(graph, self.options, weights.name)
        files = {path: [generated.text.encode()], weights: safetensors.chunks(generated.weights)}
        if self.options.tune:
            saved = Path(self.options.tuning_file or path.with_suffix(".tuning.json"))
            if saved.resolve() in (path.resolve(), weights.resolve()):
                raise error("bad-option", f"`{saved}` cannot be both the tuning file and an output")
            files[saved] = tuning.chunks(self._measured)
        return files

    def listing(self, graph: Graph) -> str:
        """The source without the runtime, which is the same in every module."""
        return module.generate(graph, self.options).network

    def load(self, graph: Graph, path: Path) -> Any:
        extras.require("loading Triton kernels", "torch", "safetensors", "triton")
        generated = source.execute(path.read_text(encoding="utf-8"), str(path))
        try:
            return generated.load()
        except generated.NoDeviceError as fault:
            raise error("no-gpu", str(fault)) from None

    def run(self, graph: Graph, path: Path, inputs: Mapping[str, Array]) -> dict[str, Array]:
        network = self.load(graph, path)
        from netc.targets.python import execution

        try:
            return execution.run(network, graph, inputs)
        except ValueError as fault:
            raise error("shape-mismatch", str(fault)) from None


TARGET = Triton
