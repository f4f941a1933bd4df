"""Averages before a 1x1 convolution and not after it, which leaves it fewer pixels to compute."""

from __future__ import annotations

from operator import gt

from netc.ir import Graph, Node, Op, Value, ops
from netc.passes.context import Context
from netc.passes.rewriter import Declined, apply, rewrite


def run(graph: Graph, context: Context) -> bool:
    return apply(graph, context, commute)


@rewrite(ops.AvgPool, ops.GlobalAvgPool)
def commute(pool: Node[Op], context: Context) -> Value | Declined | None:
    """average(conv(x, w, b)) = conv(average(x), w, b), as DenseNet's transitions allow."""
    (y,) = pool.inputs
    conv = y.produced_by(ops.Conv)
    if conv is None or not conv.op.is_pointwise(conv.inputs[1]) or max(conv.op.stride) > 1:
        return None
    if not y.is_private_to(pool):
        return Declined(f"`{y.name}` is also needed at full size")
    if isinstance(pool.op, ops.AvgPool):
        if max(pool.op.stride + pool.op.kernel) == 1:
            return None
        if pool.op.is_padded or any(map(gt, pool.op.stride, pool.op.kernel)):
            return Declined("a window may reach outside the data, where there is no bias")
    x, *parameters = conv.inputs
    return conv.op(pool.op(x), *parameters)
