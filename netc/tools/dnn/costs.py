"""`getFLOPS` as OpenCV 4 counts it, which is not as `netc info` does."""

from __future__ import annotations

import math
from collections.abc import Sequence

from netc.ir import Ints, Node, Op, ops

_PER_ELEMENT = {
    **dict.fromkeys(("AbsVal", "PReLU", "ReLU", "ReLU6", "TanH"), 1),
    **dict.fromkeys(("ELU", "Scale", "Bias"), 2),
    **dict.fromkeys(("BatchNorm", "Exp", "Mish", "Sigmoid", "Swish"), 3),
    "Softmax": 4,
    "BNLL": 5,
}


def flops(
    type: str, nodes: Sequence[Node[Op]], bottoms: Sequence[Ints], tops: Sequence[Ints]
) -> int:
    """Returns the count for a layer that lowers to these nodes. Most other types count as 0."""
    read, written = (math.prod(shapes[0]) if shapes else 0 for shapes in (bottoms, tops))
    if type in _PER_ELEMENT:
        return _PER_ELEMENT[type] * read
    if type == "Eltwise":
        return len(bottoms) * read
    if type == "InnerProduct":
        return 3 * read * tops[0][-1]
    if type == "PriorBox":
        cells = [math.prod(shape[2:]) for shape in bottoms]
        return sum(cells) * tops[0][2] // cells[0]
    for node in nodes:
        match type, node.op:
            case "Convolution", ops.Conv():  # OpenCV ignores the groups
                return written * (2 * _window(node) * bottoms[0][1] + 1)
            case "Deconvolution", ops.Deconv():
                return 2 * read * _window(node) * bottoms[0][1]
            case "Pooling", ops.Pool() as op:
                return written * (math.prod(op.kernel) + isinstance(op, ops.AvgPool))
            case "Pooling", ops.GlobalAvgPool() | ops.GlobalMaxPool() as whole:
                return written * (1 + isinstance(whole, ops.GlobalAvgPool))
            case "Power", ops.Power(power=power):
                return read * (2 if power == 1 else 10)
            case "LRN", ops.LRN(size=size):
                batch, channels, *image = bottoms[0]
                per_pixel = 2 * min(channels, (size - 1) // 2) + channels * 4
                sliding = (2 * channels - size) * ((size - 1) // 2 < channels)
                return math.prod(image) * (batch * per_pixel + sliding)
            case "LRN", ops.SpatialLRN(size=size):
                return read * (2 * size * size + 2)
    return 0


def _window(node: Node[Op]) -> int:
    return math.prod(node.inputs[1].array.shape[2:])
