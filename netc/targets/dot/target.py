"""The target `dot`: what it spells, writes and runs."""

from __future__ import annotations

from pathlib import Path

from netc.ir import Graph, Node, Op
from netc.passes.schedule.kernels import fuses_in_parts
from netc.support.files import Files
from netc.targets.dot import DotSettings
from netc.targets.dot.figures import draw_graph
from netc.targets.target import Target


class Dot(Target[DotSettings]):
    """At -O2 it also finds the ops that a GPU runs as one kernel, to put a box around them."""

    draws = True

    @property
    def finishing(self) -> tuple[str, ...]:
        return ("group-kernels", *self.machine.fusion) if self.build.opt == 2 else ()

    def spells(self, node: Node[Op]) -> bool:
        return not (self.finishing and fuses_in_parts(node, self.machine))

    def emit(self, graph: Graph, path: Path) -> Files:
        return draw_graph(graph).files(path)


TARGET = Dot
