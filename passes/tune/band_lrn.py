"""Writes LRN as a convolution along the channels and square roots, which CPUs run much faster."""

from __future__ import annotations

import numpy as np

from netc.ir import Graph, Node, Value, ops
from netc.ir.dims import product
from netc.passes.context import Context
from netc.passes.rewriter import Declined, apply, rewrite


def run(graph: Graph, context: Context) -> bool:
    return apply(graph, context, band)


@rewrite(ops.LRN)
def band(node: Node[ops.LRN], context: Context) -> Value | Declined:
    """lrn(x) = x / e^beta, with e = k + alpha / size * (the sum of x * x over nearby channels)."""
    (x,), op = node.inputs, node.op
    if context.target.dtype not in ("float32", "int8"):
        return Declined("the squares would overflow a 16-bit convolution")

    # Three axes, the first idle: onnxruntime would pad a 2-D convolution to a block of channels.
    batch, channels, *extents = x.shape
    squares = (x * x).reshape(batch, 1, 1, channels, product(extents))
    pads = ((0, 0), (op.size // 2, op.size // 2), (0, 0))
    window = np.full((1, 1, 1, op.size, 1), op.alpha / op.size)
    energy = ops.Conv((1, 1, 1), pads, (1, 1, 1))(squares, window, np.array([op.k]))
    energy = energy.reshape(*x.shape)
    if op.beta != 0.75:
        return x / ops.Power(op.beta)(energy)
    root = ops.Sqrt()(energy)
    return x / (root * ops.Sqrt()(root))
