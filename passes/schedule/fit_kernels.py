"""Restates products, odd convolutions and spatial means in the forms that kernels take."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from netc.ir import Array, Graph, Node, Value, ops
from netc.ir.dims import product
from netc.ir.types import pinned
from netc.passes.context import Context
from netc.passes.rewriter import Declined, apply, rewrite

_VECTOR, _INTEGER_VECTOR = 8, 16  # filters


def run(graph: Graph, context: Context) -> bool:
    convolutions = line_as_image, volume_as_images, widen_groups
    return apply(graph, context, product_as_linear, *convolutions, mean_as_pool)


def _like(weight: Value, array: Array) -> Value:
    return weight.graph.constant(array, weight.dtype)


@rewrite(ops.MatMul)
def product_as_linear(node: Node[ops.MatMul], context: Context) -> Value | None:
    """x @ w = linear(rows of x, transposed w), for a constant matrix w."""
    x, weight = node.inputs
    if not weight.is_constant or weight.rank != 2 or x.is_stored or 0 in (*x.shape, *weight.shape):
        return None
    rows = x.reshape(product(x.shape[:-1]), weight.shape[0])
    return ops.Linear()(rows, weight.array.T).reshape(*node.output.shape)


@rewrite(ops.Conv, ops.Deconv)
def line_as_image(node: Node[ops.Convolution], context: Context) -> Value | None:
    """Writes a 1-D convolution as a 2-D one of a single row."""
    (x, weight, *bias), op = node.inputs, node.op
    if x.rank != 3 or not weight.is_constant:
        return None
    planar = type(op)((1, *op.stride), ((0, 0), *op.pads), (1, *op.dilation), op.groups)
    image = x.reshape(*x.shape[:2], 1, x.shape[2])
    return planar(image, _like(weight, weight.array[:, :, None]), *bias).reshape(*node.output.shape)


@rewrite(ops.Conv)
def volume_as_images(node: Node[ops.Conv], context: Context) -> Value | Declined | None:
    """Writes a 3-D convolution as a 2-D one, with the slices under a window as channels."""
    (x, weight, *bias), op = node.inputs, node.op
    if x.rank != 5 or not weight.is_constant or not x.dtype.is_float:
        return None
    if op.groups > 1:
        return Declined("stacking the slices would mix its groups")
    batch, filters, depth, height, width = node.output.shape
    slices = x.transpose(0, 2, 1, 3, 4)
    if any(op.pads[0]):
        slices = ops.Pad((op.pads[0], (0, 0), (0, 0), (0, 0)))(slices)
    starts = range(0, op.reach(weight.type)[0], op.dilation[0])
    taps = [slices.slice(1, i, i + (depth - 1) * op.stride[0] + 1, op.stride[0]) for i in starts]
    images = ops.Concat(1)(*(tap.reshape(batch * depth, *tap.shape[2:]) for tap in taps))
    stacked = weight.array.swapaxes(1, 2).reshape(len(weight.array), -1, *weight.array.shape[3:])
    y = ops.Conv(op.stride[1:], op.pads[1:], op.dilation[1:])(images, stacked, *bias)
    return y.reshape(batch, depth, filters, height, width).transpose(0, 2, 1, 3, 4)


@rewrite(ops.Conv, ops.Deconv)
def widen_groups(node: Node[ops.Convolution], context: Context) -> Value | None:
    """Joins groups whose filters leave most of a vector empty, with zeros between them."""
    (x, weight, *bias), op = node.inputs, node.op
    channels, filters = x.shape[1], node.output.shape[1]
    if x.rank != 4 or not weight.is_constant or op.groups == channels == filters:
        return None
    vector = _INTEGER_VECTOR if isinstance(op, ops.IntegerConv) else _VECTOR
    widest = vector * op.groups // pinned(filters, "the filters")
    joined = max((n for n in range(1, widest + 1) if op.groups % n == 0), default=1)
    if joined == 1:
        return None
    blocks = weight.array.reshape(op.groups // joined, joined, -1, *weight.array.shape[1:])
    diagonal = np.zeros((*blocks.shape[:3], joined, *blocks.shape[3:]), blocks.dtype)
    for i in range(joined):
        diagonal[:, i, :, i] = blocks[:, i]
    wide = diagonal.reshape(len(weight.array), -1, *weight.array.shape[2:])
    return replace(op, groups=op.groups // joined)(x, _like(weight, wide), *bias)


@rewrite(ops.ReduceMean)
def mean_as_pool(node: Node[ops.ReduceMean], context: Context) -> Value | None:
    """Writes a mean over all pixels, as in instance normalisation, as a global pooling."""
    (x,) = node.inputs
    if x.rank != 4 or node.op.axes != (2, 3) or x.is_stored or not isinstance(x.shape[1], int):
        return None
    return ops.GlobalAvgPool()(x).reshape(*node.output.shape)
