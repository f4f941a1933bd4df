"""The engines that can run each group, the cheapest first."""

from __future__ import annotations

from netc.ir import Graph, Node, Op, noise, ops
from netc.ir.schedule import Engine
from netc.passes.schedule import fusion
from netc.passes.schedule.buffers import width
from netc.passes.schedule.fuse_separable import halves
from netc.passes.schedule.fused import Fused
from netc.passes.schedule.layout import Layout
from netc.passes.schedule.machine import Kind
from netc.passes.schedule.sizes import typical_sizes
from netc.targets.c import engines
from netc.targets.c.machine import CPU


class Choices:
    """For one graph. Only the leading node of a group carries its engine, and a view has none."""

    def __init__(self, graph: Graph) -> None:
        self.steps = fusion.steps(graph)
        self._layout = Layout(list(self.steps.values()), CPU)
        self._sizes = typical_sizes(graph, batch=1)
        self._model_bytes = sum(node.output.array.nbytes for node in graph.find(ops.Stored))
        self._sensitivities = noise.by_layer(graph.source)

    def ranked(self, node: Node[Op]) -> list[Engine]:
        if node.group is None or (step := self.steps[node.group]).kind == Kind.VIEW:
            return []
        if step.kind == Kind.COLD:
            return [Engine("plain")]
        window, last = halves(step)
        fused = Fused.of(window if window and node in window.nodes else last)
        if fused.lead is not node:
            return []
        if not engines.is_product(fused):
            return [_only_engine(fused)]
        is_planar = self._layout.is_planar(fused.x)
        sensitivity = max(self._sensitivities[origin] for origin in node.origins)
        problem = engines.Problem.of(
            fused,
            self._sizes,
            is_planar=is_planar,
            model_bytes=self._model_bytes,
            sensitivity=sensitivity,
        )
        return engines.ranked(problem, is_whole=not window and _covers_image(fused))


def _covers_image(fused: Fused) -> bool:
    window = fused.window
    is_dense = not any(map(any, window.pads)) and window.dilation == (1, 1)
    return is_dense and window.kernel == (fused.x.shape[2:] or (1, 1))


def _only_engine(fused: Fused) -> Engine:
    match op := fused.lead.op:
        case ops.Conv():
            return Engine("depthwise")
        case ops.Deconv() if op.groups == width(fused.x) == width(fused.y):
            return Engine("depthwise_deconv")
        case ops.Deconv():
            floats = width(fused.x) + width(fused.y) * op.stride[0] * op.stride[1]
            return Engine("deconv", (("pixels", engines.band_pixels(floats)),))
        case ops.MaxPool() | ops.GlobalMaxPool():
            return Engine("max_pool")
        case ops.AvgPool() | ops.GlobalAvgPool():
            return Engine("average_pool")
    return Engine(fused.kind.value)
