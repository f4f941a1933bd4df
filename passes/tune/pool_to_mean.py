"""Makes one mean of an average over the whole plane and the flattening that follows it."""

from __future__ import annotations

from netc.ir import Graph, Node, Op, Value, ops
from netc.passes.context import Context
from netc.passes.rewriter import apply, rewrite


def run(graph: Graph, context: Context) -> bool:
    return apply(graph, context, merge)


@rewrite(ops.Reshape)
def merge(reshape: Node[ops.Reshape], context: Context) -> Value | None:
    """reshape(average(x), [N, C]) = mean(x, spatial axes)."""
    (y,) = reshape.inputs
    if not _averages_planes(y.node) or not y.is_private_to(reshape):
        return None
    (x,) = y.node.inputs
    if reshape.output.shape != x.shape[:2]:
        return None
    return ops.ReduceMean(tuple(range(2, x.rank)))(x)


def _averages_planes(node: Node[Op]) -> bool:
    if isinstance(node.op, ops.AvgPool):
        return node.op.kernel == node.inputs[0].shape[2:] and not node.op.is_padded
    return isinstance(node.op, ops.GlobalAvgPool)
