"""The graph in Graphviz's language, or as the picture that Graphviz makes of that."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from netc.driver.outline import Outline
from netc.ir import Graph, Node, Op, ops
from netc.passes.context import Context
from netc.passes.schedule.kernels import FUSION, POINTWISE_PARTS
from netc.support.files import Files
from netc.targets import Target
from netc.targets.dot.figures import draw_graph, draw_layers

if TYPE_CHECKING:
    from netc.formats.caffe2.nets import Nets


class Dot(Target):
    """At -O2 it also finds the ops that a GPU runs as one kernel, to put a box around them."""

    suffix = ".dot"
    honours = ("dtype",)

    @property
    def finishing(self) -> tuple[str, ...]:
        return ("group-kernels", *FUSION) if self.options.opt == 2 else ()

    def spells(self, node: Node[Op]) -> bool:
        fuses_in_parts = isinstance(node.op, POINTWISE_PARTS) and not isinstance(node.op, ops.ReLU)
        return not (self.finishing and fuses_in_parts)

    def emit(self, graph: Graph, path: Path) -> Files:
        return draw_graph(graph).files(path)

    def keeps_netdef(self, nets: Nets) -> bool:
        from netc.frontends.caffe2 import can_lower

        return not can_lower(nets)

    def emit_netdef(self, nets: Nets, path: Path) -> Files:
        return draw_layers(Outline.read(Context(self.options, self, self.report))).files(path)


TARGET = Dot
