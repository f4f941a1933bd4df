"""Computes at compile time what depends on constants alone. Parameters are not constants."""

from __future__ import annotations

from netc.ir import Graph, Node, Op, Value, interpreter, ops
from netc.passes.context import Context
from netc.passes.rewriter import Declined, apply, rewrite

_MOST_GROWTH = 1 << 22  # elements; SSD512's priors are a twentieth of this


def run(graph: Graph, context: Context) -> bool:
    return apply(graph, context, fold)


@rewrite(Op)
def fold(node: Node[Op], context: Context) -> tuple[Value, ...] | Declined | None:
    if not all(value.is_constant for value in node.inputs):
        return None
    if isinstance(node.op, ops.Stored | ops.Input | ops.Output) or node.op.symbols:
        return None
    growth = sum(value.type.size for value in node.outputs) - sum(x.type.size for x in node.inputs)
    if not isinstance(growth, int) or growth > _MOST_GROWTH:
        return Declined("its result would be much larger than its operands")
    results = interpreter.step(node, [x.node.op.evaluate() for x in node.inputs], {})
    return tuple(
        node.graph.constant(array, value.dtype)
        for array, value in zip(results, node.outputs, strict=True)
    )
