"""Rounds the weights of convolutions and inner products to `--dtype`, and leaves the rest float32.

It is for a target whose kernels read such weights as they are.
"""

from __future__ import annotations

from netc.ir import DType, Graph, Node, Op, Value, ops
from netc.passes.context import Context
from netc.passes.legalize.narrow_floats import narrowed
from netc.passes.rewriter import apply, rewrite
from netc.passes.schedule.kernels import kind_of
from netc.passes.schedule.machine import Kind

_MIXING = (Kind.CONV, Kind.DECONV, Kind.LINEAR)  # a depthwise layer has too few weights to matter


def run(graph: Graph, context: Context) -> bool:
    dtype, shared = DType(context.target.dtype), dict[Value, Value]()

    @rewrite(ops.Convolution, ops.Linear)
    def narrow(node: Node[Op], context: Context) -> Value | None:
        x, weight, *bias = node.inputs
        if weight.dtype == dtype or kind_of(node, context.target.machine) not in _MIXING:
            return None
        if weight not in shared:
            shared[weight] = graph.constant(narrowed(weight, dtype), dtype)
        return node.op(x, shared[weight], *bias)

    return apply(graph, context, narrow)
