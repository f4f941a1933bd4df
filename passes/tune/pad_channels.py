"""Pads an image to four channels ahead of its convolution, so that a pixel is one vector load."""

from __future__ import annotations

import numpy as np

from netc.ir import Graph, Node, Value, ops
from netc.passes.context import Context
from netc.passes.rewriter import apply, rewrite

_CHANNELS = 4


def run(graph: Graph, context: Context) -> bool:
    return apply(graph, context, pad_stem)


@rewrite(ops.Conv)
def pad_stem(conv: Node[ops.Conv], context: Context) -> Value | None:
    """conv(x, w) = conv(concat(x, zeros), concat(w, zeros))."""
    x, weight, *bias = conv.inputs
    if x.rank != 4 or conv.op.groups != 1 or not weight.is_constant or weight.shape[1] != 3:
        return None
    pads = ((0, _CHANNELS - 3), (0, 0), (0, 0))
    return conv.op(ops.Pad(pads)(x), np.pad(weight.array, ((0, 0), *pads)), *bias)
