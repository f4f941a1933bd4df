"""Lets producers write straight into their Concat, and copies the parts that cannot lie there."""

from __future__ import annotations

from netc.ir import Graph, Node, Op, ops
from netc.ir.schedule import Group
from netc.passes.context import Context
from netc.passes.schedule.buffers import Buffers, width
from netc.passes.schedule.machine import Kind
from netc.support.names import Namer


def run(graph: Graph, context: Context) -> bool:
    buffers = Buffers()
    nodes, graph.nodes = graph.nodes, []
    for node in nodes:
        if node.group and node.group.kind == Kind.VIEW:
            if isinstance(node.op, ops.Concat):
                _copy_parts(node, buffers.misfits(node), context)
            buffers.add(node)
        graph.nodes.append(node)
    _name(buffers)
    return bool(buffers)


def _copy_parts(concat: Node[Op], positions: list[int], context: Context) -> None:
    parts = list(concat.inputs)
    for position in positions:
        reason = f"`{parts[position].name}` lies elsewhere, so it is copied"
        context.declined.append((concat.origin, reason))
        with concat.graph.at(*concat.origins):
            parts[position] = ops.Identity()(parts[position])
        parts[position].node.group = Group(Kind.POINTWISE)
    concat.set_inputs(parts)


def _name(buffers: Buffers) -> None:
    """Names each shared buffer after its widest value, for the text form."""
    namer = Namer()
    for buffer in dict.fromkeys(buffers.values()):
        values = [value for value in buffer.columns if not value.is_stored]
        if len(values) > 1:
            name = namer(max(values, key=width).name)
            for value in values:
                value.buffer = f"{name}:{buffer.columns[value] - buffer.start}"
