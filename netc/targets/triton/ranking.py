"""The engine of each group: what `--engine` forces, else what was measured, else the cost model."""

from __future__ import annotations

from netc.ir import Graph, Node, Op
from netc.ir.schedule import Engine
from netc.passes.schedule import fusion
from netc.passes.schedule.fused import Fused
from netc.passes.schedule.machine import Kind
from netc.passes.schedule.sizes import typical_sizes
from netc.support.diagnostics import Report, counted
from netc.targets.triton import TritonSettings, engines, tuning

TORCH = Engine("torch")


class EngineRanking:
    """The engines for each group of one graph, the best first.

    Only the leading node of a group carries its engine, and a view has none.
    """

    def __init__(self, graph: Graph, settings: TritonSettings) -> None:
        self.graph = graph
        self.steps = fusion.steps(graph)
        self.kernels: dict[Node[Op], str] = {}  # the signature of each, by its leading node
        self.ranked: dict[str, list[Engine]] = {}  # by signature, the best first
        self._cold: set[Node[Op]] = set()
        sizes = typical_sizes(graph)
        for step in self.steps.values():
            if step.kind in (Kind.COLD, Kind.DYNAMIC):
                self._cold.add(step.nodes[-1])
            elif step.kind != Kind.VIEW:
                fused = Fused.of(step)
                signature = self.kernels[fused.lead] = tuning.signature(fused, tf32=settings.tf32)
                if signature not in self.ranked:
                    self.ranked[signature] = engines.candidates(fused, sizes, tf32=settings.tf32)

    def prefer(self, measured: tuning.Table, report: Report) -> None:
        for signature in self.ranked.keys() & measured.keys():
            self.ranked[signature][:0] = measured[signature].engines
        if missing := len(self.ranked.keys() - measured.keys()):
            message = f"the tuning file lacks {missing} of {counted(len(self.ranked), 'kernel')}"
            report.warn("untuned", message, help="the cost model chose; `--tune` adds them")

    def best(self, node: Node[Op], wanted: str | None = None) -> Engine | None:
        """The engine called `wanted` where that can run the node's group."""
        if node not in self.kernels:
            return TORCH if node in self._cold else None
        ranked = self.ranked[self.kernels[node]]
        return next((engine for engine in ranked if engine.name == wanted), ranked[0])
