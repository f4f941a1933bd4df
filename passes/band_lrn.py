"""Writes LRN as a banded 1x1 convolution and square roots, which CPU runtimes run much faster."""

from __future__ import annotations

import numpy as np

from netc.ir import Graph, Node, Value, ops
from netc.passes.context import Context
from netc.passes.rewriter import Declined, apply, rewrite

_MOST_CHANNELS = 1024  # the band is stored as a full square, whose cost grows with them


def run(graph: Graph, context: Context) -> bool:
    return apply(graph, context, band)


@rewrite(ops.LRN)
def band(node: Node[ops.LRN], context: Context) -> Value | Declined:
    """lrn(x) = x / e^beta, with e = conv(x * x, alpha / size near the diagonal, bias=k)."""
    (x,), op = node.inputs, node.op
    channels = x.shape[1]
    if context.options.dtype != "float32":
        return Declined("the squares would overflow a 16-bit convolution")
    if not isinstance(channels, int) or channels > _MOST_CHANNELS:
        return Declined(f"it may have over {_MOST_CHANNELS} channels")

    distance = np.abs(np.subtract.outer(np.arange(channels), np.arange(channels)))
    weight = (distance <= op.size // 2)[..., None, None] * (op.alpha / op.size)
    pointwise = ops.Conv(stride=(1, 1), pads=((0, 0), (0, 0)), dilation=(1, 1))
    energy = pointwise(x * x, weight, np.full(channels, op.k))
    if op.beta != 0.75:
        return x / ops.Power(op.beta)(energy)
    root = ops.Sqrt()(energy)
    return x / (root * ops.Sqrt()(root))
