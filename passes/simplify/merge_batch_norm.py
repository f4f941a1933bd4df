"""Makes one node of Caffe's BatchNorm and the Scale that follows it. No parameter changes."""

from __future__ import annotations

from netc.ir import Graph, Node, Value, ops
from netc.passes.context import Context
from netc.passes.rewriter import Declined, apply, rewrite


def run(graph: Graph, context: Context) -> bool:
    return apply(graph, context, merge)


@rewrite(ops.Scale)
def merge(scale: Node[ops.Scale], context: Context) -> Value | Declined | None:
    """scale(norm(x, mean, variance), gain, bias) = norm(x, mean, variance, gain, bias)."""
    normalised, *affine = scale.inputs
    norm = normalised.produced_by(ops.BatchNorm)
    if norm is None or len(norm.inputs) > 3:
        return None
    if not normalised.is_private_to(scale):
        return Declined(f"`{normalised.name}` is also needed unscaled")
    if scale.op.axis != 1 or not all(x.is_stored and x.rank == 1 for x in affine):
        return Declined("it does not hold one factor for each channel")
    return norm.op(*norm.inputs, *affine)
