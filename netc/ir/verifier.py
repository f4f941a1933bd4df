"""The invariants of a graph, checked after every pass that changed it."""

from __future__ import annotations

from collections import Counter
from itertools import groupby

from netc.ir.dims import Expr
from netc.ir.graph import Graph, Node, Value
from netc.ir.op import Op
from netc.ir.ops.leaves import Input, Output
from netc.ir.types import ShapeError, Tensor


class InvalidGraphError(Exception):
    """A fault in netc or in a plug-in, never in the model."""


def verify(graph: Graph) -> None:
    users: dict[Value, set[Node[Op]]] = {}
    symbols: set[str] = set()
    for node in graph.nodes:
        if not node.origins:
            raise InvalidGraphError(f"a {node.op.kind} node has no origin")
        for value in node.inputs:
            if value not in users:
                raise InvalidGraphError(f"{node} reads {value} before it is defined")
            users[value].add(node)
        for value in node.outputs:
            if value in users:
                raise InvalidGraphError(f"{value} is defined twice")
            users[value] = set()
            symbols.update(d.name for d in value.shape if isinstance(d, Expr) and d.name)
        _check_types(node)
        if symbols and (unbound := node.op.symbols - symbols):
            raise InvalidGraphError(f"{node} uses {sorted(unbound)}, which no value defines")

    for value, readers in users.items():
        if readers != value.users.keys():
            raise InvalidGraphError(f"the users of {value} are out of date")
    names = Counter(node.op.name for node in graph.nodes if isinstance(node.op, Input | Output))
    if repeated := [name for name, count in names.items() if count > 1]:
        raise InvalidGraphError(f"inputs and outputs share the names {repeated}")
    groups = [group for group, _ in groupby(node.group for node in graph.operations) if group]
    if len(groups) != len(set(groups)):
        raise InvalidGraphError("the nodes of a group do not stand together")


def _check_types(node: Node[Op]) -> None:
    try:
        inferred = node.op.infer(*[value.type for value in node.inputs])
    except ShapeError as fault:
        raise InvalidGraphError(f"{node} cannot take its operands: {fault}") from fault
    types = (inferred,) if isinstance(inferred, Tensor) else inferred
    for value, type in zip(node.outputs, types, strict=True):
        if not value.type.admits(type):
            raise InvalidGraphError(f"{value} should have type {type}")
