"""What a graph's shape rules could not prove about its symbols, for targets to check at run time.

A runtime may broadcast two sizes that Caffe needs equal, or slide a window over nothing.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from typing import NamedTuple

from netc.ir.dims import Assumption, Dim, Expr, assumptions, substitute, symbol, symbols
from netc.ir.graph import Graph, Node, Origin
from netc.ir.op import Op
from netc.support import limits


class Requirement(NamedTuple):
    """`left == right`, or else `left >= right`."""

    left: Dim
    right: Dim
    is_equality: bool
    origin: Origin

    def holds(self, sizes: Mapping[str, int]) -> bool:
        gap = substitute(self.left - self.right, sizes)
        assert isinstance(gap, int), f"{gap} has a symbol without a value"
        return gap == 0 if self.is_equality else gap >= 0

    def __str__(self) -> str:
        relation = "equal" if self.is_equality else "be at least"
        return f"{self.origin} needs {self.left} to {relation} {self.right}"


def requirements_of(graph: Graph) -> tuple[Requirement, ...]:
    """What the front end and the nodes ask of the inputs, with one lower bound for a symbol."""
    known = symbols(tuple(x.shape for x in graph.inputs.values()))
    found: dict[object, Requirement] = {}
    of_nodes = (each for node in graph.operations for each in requirements_of_node(node))
    for each in (*graph.requirements, *of_nodes) if known else ():
        gap = each.left - each.right
        if isinstance(gap, int) or not symbols(gap) <= known:
            continue
        if each.is_equality or not gap.is_increasing:
            found.setdefault((frozenset((gap, -gap)) if each.is_equality else gap), each)
        elif not each.holds(dict.fromkeys(known, 1)):
            name, *others = symbols(gap)
            if others:
                found.setdefault(gap, each)
            elif name not in found or not _is_met_by(each, name, found[name].right):
                found[name] = each._replace(left=symbol(name), right=_least(each, name))
    return tuple(found.values())


def requirements_of_node(node: Node[Op]) -> list[Requirement]:
    """What one node asks of its operands' sizes, including those that the data decides."""
    assumed: list[Assumption] = []
    if any(isinstance(dim, Expr) for x in (*node.inputs, *node.outputs) for dim in x.shape):
        with assumptions(assumed):
            node.op.infer(*(x.type for x in node.inputs))
    return [Requirement(*each, node.origin) for each in dict.fromkeys(assumed)]


def _is_met_by(requirement: Requirement, name: str, size: Dim) -> bool:
    return isinstance(size, int) and requirement.holds({name: size})


def _least(requirement: Requirement, name: str) -> int:
    sizes = range(limits.BLOB_ELEMENTS)
    return bisect_left(sizes, True, 1, key=lambda size: _is_met_by(requirement, name, size))
