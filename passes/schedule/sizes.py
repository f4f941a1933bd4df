"""A number for a symbolic size, where a choice has to be made before the size is known."""

from __future__ import annotations

from collections.abc import Mapping

from netc.ir import Dim, Graph
from netc.ir.dims import substitute, symbols

_EXTENT = 224
_COUNT = 128  # of what the data decides, such as regions


def typical_sizes(graph: Graph, batch: int = 8) -> dict[str, int]:
    shapes = [x.shape for x in graph.inputs.values()]
    sizes = {name: _EXTENT for shape in shapes for name in symbols(shape)}
    sizes |= {name: _COUNT for node in graph.nodes for name in node.op.defines}
    return sizes | {name: batch for shape in shapes for name in symbols(shape[:1])}


def typical(dim: Dim, sizes: Mapping[str, int]) -> int:
    number = substitute(dim, sizes)
    assert isinstance(number, int), f"{dim} depends on more than the inputs"
    return max(number, 1)
