"""The target `onnx`: what it spells, writes and runs."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from netc.formats.onnx.schema import IR_VERSIONS
from netc.ir import Array, Graph, Node, Op, ops
from netc.passes import Build
from netc.passes.edits import Edits
from netc.support.diagnostics import Report, error
from netc.support.files import Files
from netc.targets.artifact import Artifact
from netc.targets.onnx import OnnxSettings, qdq
from netc.targets.onnx.metadata import metadata
from netc.targets.onnx.model import model_files
from netc.targets.onnx.session import open_session
from netc.targets.onnx.spellings import spells
from netc.targets.target import Runner, Target
from netc.targets.timing import Timing

_BFLOAT16_OPSET = 22  # the first in which Conv and the pools take it
_ROI_POOL_OPSET = 21  # the last in which onnxruntime has MaxRoiPool


class Onnx(Target[OnnxSettings]):
    takes_threads = True

    def __init__(self, settings: OnnxSettings, build: Build, edits: Edits, report: Report) -> None:
        super().__init__(settings, build, edits, report)
        if settings.opset not in IR_VERSIONS:
            known = f"{min(IR_VERSIONS)} to {max(IR_VERSIONS)}"
            report.add(error("bad-option", f"netc writes the opsets {known}, not {settings.opset}"))
        elif settings.dtype == "bfloat16" and settings.opset < _BFLOAT16_OPSET:
            message = f"ONNX has no bfloat16 convolution in opset {settings.opset}"
            report.add(error("bad-option", message, help=f"add `--opset {_BFLOAT16_OPSET}`"))

    @property
    def tuning(self) -> tuple[str, ...]:
        return ("band-lrn", "hoist-strides", "pool-first", "pool-to-mean")

    @property
    def drifts(self) -> tuple[type[Op], ...]:
        return (Op,)

    @property
    def max_weight(self) -> int:
        """On x86 without VNNI the runtimes add two products in 16 bits, which hold no more."""
        return 64

    def prefers_integers(self, node: Node[Op]) -> bool:
        """Not for a padded 1x1 convolution, which only its longer float form gets right."""
        (x, weight, *_), pads = node.inputs, getattr(node.op, "pads", ())
        is_padded = any(map(any, pads)) or bool(x.produced_by(ops.Pad))
        return super().prefers_integers(node) and not (is_padded and set(weight.shape[2:]) == {1})

    def spells(self, node: Node[Op]) -> bool:
        return isinstance(node.op, qdq.OPS) or spells.covers(node)

    def emit(self, graph: Graph, path: Path) -> Files:
        for node in graph.nodes:
            if isinstance(node.op, ops.Input | ops.Output) and not node.op.name:
                message = f"{node.origin} has a top with no name, which ONNX cannot hold"
                raise error("unsupported", message, node.origin.span)
        for node in graph.find(ops.RoiMaxPool) if self.settings.opset > _ROI_POOL_OPSET else ():
            message = f"{node.origin} needs `MaxRoiPool`, which onnxruntime lacks in this opset"
            advice = f"use `--opset {_ROI_POOL_OPSET}` or lower"
            self.report.warn("runtime-support", message, node.origin.span, help=advice)
        return model_files(graph, self.settings.opset, metadata(graph, self.edits), path)

    def listing(self, graph: Graph) -> str:
        from netc.targets.onnx.listing import model_text

        path = Path(f"model{self.suffix}")
        return model_text(b"".join(self.emit(graph, path)[path]))

    def load(self, artifact: Artifact, threads: int = 0) -> Any:
        if self.settings.dtype == "bfloat16":
            raise error("no-runtime", "onnxruntime has no bfloat16 kernels for the CPU")
        return open_session(artifact.path, threads)

    def runner(self, artifact: Artifact, threads: int = 0) -> Runner:
        session, graph = self.load(artifact, threads), artifact.graph
        types = {name: x.dtype.numpy for name, x in graph.inputs.items()}
        names = list(graph.outputs)

        def run(inputs: Mapping[str, Array]) -> dict[str, Array]:
            feed = {name: inputs[name].astype(dtype, copy=False) for name, dtype in types.items()}
            return dict(zip(names, session.run(names, feed), strict=True))

        return run

    def time(
        self, artifact: Artifact, inputs: Mapping[str, Array], rounds: int, device: str
    ) -> Timing:
        from netc.targets.onnx.timing import time_onnx

        return time_onnx(self.load(artifact), artifact.graph, artifact.path, inputs, rounds)


TARGET = Onnx
