"""Convolution, pooling, normalisation and the other layers that Caffe2 has an operator for."""

from __future__ import annotations

from typing import Any

import numpy as np

from netc.ir import Array, Ints, Node, Op, Shape, Value, ops
from netc.ir.dims import symbol
from netc.ir.ops.normalization import are_per_channel
from netc.ir.ops.windows import Pads, is_even, starts_then_ends
from netc.ir.types import pinned
from netc.targets.caffe2.builder import Builder, Operand, spells, spells_for_training
from netc.targets.views import is_implied, unimplied

INT32 = 2  # of TensorProto.DataType


def _per_axis(stem: str, values: Ints, default: int | None = None) -> dict[str, Any]:
    if set(values) == {default}:
        return {}
    return {stem: values[0]} if len(values) == 2 and len(set(values)) == 1 else {f"{stem}s": values}


def padding(pads: Pads) -> dict[str, Any]:
    sides = starts_then_ends(pads)
    if not any(sides):
        return {}
    return {"pad": sides[0]} if len(sides) == 4 and len(set(sides)) == 1 else {"pads": sides}


def _window(kernel: Ints, stride: Ints, pads: Pads) -> dict[str, Any]:
    return _per_axis("kernel", kernel) | _per_axis("stride", stride, 1) | padding(pads)


def _kernel(weight: Value) -> Ints:
    return tuple(pinned(size, "the kernel") for size in weight.shape[2:])


def _group(op: ops.Convolution) -> int | None:
    return op.groups if op.groups > 1 else None


@spells(ops.Conv, "Conv", lambda op, *_: len(op.stride) <= 3)
def _convolution(net: Builder, op: ops.Conv, x: Value, weight: Value, *bias: Value) -> str:
    window = _window(_kernel(weight), op.stride, op.pads) | _per_axis("dilation", op.dilation, 1)
    return net("Conv", x, weight, *bias, **window, group=_group(op))


def _is_plane_deconvolution(op: ops.Deconv, x: Value, weight: Value, *_: Value) -> bool:
    return x.rank == 4 and (op.dilation == (1, 1) or weight.is_stored)


@spells(ops.Deconv, "ConvTranspose", _is_plane_deconvolution)
def _deconvolution(net: Builder, op: ops.Deconv, x: Value, weight: Value, *bias: Value) -> str:
    reach = op.reach(weight.type)
    filters: Operand = weight
    if reach != _kernel(weight):  # Caffe2 takes a dilation here and silently ignores it
        filters = np.zeros((*weight.array.shape[:2], *reach), np.float32)
        filters[..., :: op.dilation[0], :: op.dilation[1]] = weight.array
    window = _window(reach, op.stride, op.pads)
    return net("ConvTranspose", x, filters, *bias, **window, group=_group(op))


@spells(ops.Linear, "FCTransposed", lambda op, x, weight, *_: is_implied(weight.node))
@spells(ops.Linear, "FC", lambda op, x, weight, *_: not is_implied(weight.node))
def _linear(net: Builder, op: ops.Linear, x: Value, weight: Value, *bias: Value) -> str:
    type = "FCTransposed" if is_implied(weight.node) else "FC"
    offset = bias[0] if bias else _uniform(weight, 0)  # the bias is mandatory
    axis = None if x.rank == 2 else x.rank - 1
    return net(type, unimplied(x), unimplied(weight), offset, axis=axis)


def _uniform(like: Value, number: float) -> Array:
    return np.full(pinned(like.shape[0], "the number of channels"), number, np.float32)


@spells(ops.BatchNorm, "SpatialBN", lambda op, *operands: are_per_channel(*operands), (0,))
def _batch_norm(
    net: Builder, op: ops.BatchNorm, x: Value, mean: Value, variance: Value, *affine: Value
) -> str:
    neutral = (_uniform(mean, number) for number in (1, 0)[len(affine) :])
    operands: list[Operand] = [x, *affine, *neutral, mean, variance]
    if net.is_train_phase and (stored := mean.produced_by(ops.Parameter)) and stored.op.fresh:
        return _gathering(net, op.eps, *operands)
    return net("SpatialBN", *operands, is_test=1, epsilon=float(op.eps))


def _is_over_batch(op: ops.Standardize, x: Value) -> bool:
    return x.rank > 1 and isinstance(x.shape[1], int) and op.axes == (0, *range(2, x.rank))


@spells(ops.Standardize, "SpatialBN", _is_over_batch)
def _batch_statistics(net: Builder, op: ops.Standardize, x: Value) -> str:
    # The predict net fills the scale and the bias, so that no optimiser takes them for weights.
    affine = [net.filled(x.shape[1:2], number) for number in (1, 0)]
    running = [np.full(pinned(x.shape[1], "a size"), number, np.float32) for number in (0, 1)]
    return _gathering(net, op.eps, x, *affine, *running)


def _gathering(net: Builder, eps: float, *operands: Operand) -> str:
    """The training form, which updates its running mean and variance in place."""
    y, *batch = net.several(
        ("", "sm", "siv"), "SpatialBN", *operands, is_test=0, epsilon=float(eps)
    )
    net.ops[-1]["output"] = [y, *net.ops[-1].input[3:], *batch]
    return y


def _is_channel_affine(op: ops.Scale, x: Value, *operands: Value) -> bool:
    return op.axis == 1 and len(operands) == 2 and are_per_channel(x, *operands)


@spells(ops.Scale, "AffineChannel", _is_channel_affine, (0,))
def _affine(net: Builder, op: ops.Scale, x: Value, scale: Value, bias: Value) -> str:
    return net("AffineChannel", x, scale, bias, is_learnable=1 if net.trains else None)


@spells(ops.Scale, "Mul", in_place=(0,))
@spells(ops.Bias, "Add", in_place=(0,))
def _aligned(net: Builder, op: ops.Scale | ops.Bias, x: Value, *operands: Value) -> str:
    y = net.name(x)
    for type, operand in zip(("Mul", "Add")[isinstance(op, ops.Bias) :], operands, strict=False):
        y = net(type, y, operand, broadcast=1, axis=op.axis if operand.rank else None)
    return y


@spells(ops.PReLU, "PRelu", lambda op, x, slope: x.rank > 1, (0,))
def _prelu(net: Builder, op: ops.PReLU, x: Value, slope: Value) -> str:
    return net("PRelu", x, slope)


@spells(ops.LRN, "LRN")
def _lrn(net: Builder, op: ops.LRN, x: Value) -> str:
    return net("LRN", x, size=op.size, alpha=float(op.alpha), beta=float(op.beta), bias=float(op.k))


@spells(ops.Dropout, "Dropout")
def _dropout(net: Builder, op: ops.Dropout, x: Value) -> str:
    if net.trains and net.is_train_phase:
        return net.several(("", "mask"), "Dropout", x, ratio=float(op.ratio), is_test=0)[0]
    return net("Dropout", x, ratio=float(op.ratio), is_test=1)


@spells(ops.Softmax, "Softmax")
def _softmax(net: Builder, op: ops.Softmax, x: Value) -> str:
    """Caffe2 normalises over all axes from `axis` on, so the one that is meant goes last."""
    is_pooled = op.axis > 0 and isinstance(x.node.op, ops.GlobalAvgPool | ops.GlobalMaxPool)
    if is_pooled or op.axis == x.rank - 1:
        return net("Softmax", x, axis=None if op.axis == 1 else op.axis)
    order = list(range(x.rank))
    order[op.axis], order[-1] = order[-1], order[op.axis]
    swapped = net("Transpose", x, axes=tuple(order))
    return net("Transpose", net("Softmax", swapped, axis=x.rank - 1), axes=tuple(order))


@spells(ops.ChannelShuffle, "ChannelShuffle", lambda op, x: x.rank == 4)
def _shuffle(net: Builder, op: ops.ChannelShuffle, x: Value) -> str:
    return net("ChannelShuffle", x, group=op.groups)


def _is_legacy_pool(op: ops.Pool, x: Value) -> bool:
    """`legacy_pad` 3 rounds as Caffe does at every size, if both axes are padded or neither is.

    It never counts the padding, and leaves an empty window undefined.
    """
    if not op.ceil or x.rank != 4 or not is_even(op.pads) or len(set(map(any, op.pads))) > 1:
        return False
    counts_pads = isinstance(op, ops.AvgPool) and op.count_pads and op.is_padded
    shape = _any_image(x)
    return any(op.overhang(shape)) and not counts_pads and op.windows_touch_data(shape)


@spells(ops.MaxPool, "MaxPool", _is_legacy_pool)
@spells(ops.AvgPool, "AveragePool", _is_legacy_pool)
def _legacy_pool(net: Builder, op: ops.Pool, x: Value) -> str:
    type = "MaxPool" if isinstance(op, ops.MaxPool) else "AveragePool"
    return net(type, x, **_window(op.kernel, op.stride, op.pads), legacy_pad=3)


def pins_image(node: Node[Op]) -> bool:
    """Other pooling has its overhang written as padding, which may suit only the size built for."""
    if not isinstance(op := node.op, ops.Pool) or _is_legacy_pool(op, x := node.inputs[0]):
        return False
    return op.overhang(x.shape) != op.overhang(_any_image(x))


def _any_image(x: Value) -> Shape:
    return (symbol("any"),) * x.rank


def _pool_fits(op: ops.Pool, x: Value) -> bool:
    return x.rank <= 5 and op.windows_touch_data(x.shape)


@spells(ops.MaxPool, "MaxPool", _pool_fits)
def _max_pool(net: Builder, op: ops.MaxPool, x: Value) -> str:
    return net("MaxPool", x, **_window(op.kernel, op.stride, op.floor_pads(x.shape)))


@spells(ops.AvgPool, "AveragePool", lambda op, x: x.rank == 4 and _pool_fits(op, x))
def _average_pool(net: Builder, op: ops.AvgPool, x: Value) -> str:
    """Caffe2 divides by the real cells alone, so padding that counts is made real first."""
    source, pads = net.name(x), op.floor_pads(x.shape)
    if op.count_pads and op.is_padded:
        source = net("PadImage", x, **padding(op.pads), mode=b"constant")
        pads = tuple((0, cells) for cells in op.overhang(x.shape))
    return net("AveragePool", source, **_window(op.kernel, op.stride, pads))


@spells(ops.AvgPool, "AveragePool", lambda op, x: x.rank <= 5 and op == op.plain)
def _plain_average_pool(net: Builder, op: ops.AvgPool, x: Value) -> str:
    return net("AveragePool", x, **_window(op.kernel, op.stride, op.pads))


@spells(ops.GlobalMaxPool, "MaxPool", lambda op, x: x.rank == 4)
@spells(ops.GlobalAvgPool, "AveragePool", lambda op, x: x.rank == 4)
def _global_pool(net: Builder, op: ops.GlobalMaxPool | ops.GlobalAvgPool, x: Value) -> str:
    type = "MaxPool" if isinstance(op, ops.GlobalMaxPool) else "AveragePool"
    return net(type, x, global_pooling=1)


@spells(ops.UpsampleNearest, "ResizeNearest")
def _upsample(net: Builder, op: ops.UpsampleNearest, x: Value) -> str:
    down, across = map(float, op.scales)
    return net("ResizeNearest", x, height_scale=down, width_scale=across)


@spells(ops.RoiMaxPool, "RoIPool")
def _roi_pool(net: Builder, op: ops.RoiMaxPool, x: Value, rois: Value) -> str:
    bins = {"pooled_h": op.bins[0], "pooled_w": op.bins[1]}
    return net("RoIPool", x, rois, **bins, spatial_scale=float(op.scale), is_test=1)


def _is_plain_loss(op: ops.SoftmaxLoss, scores: Value, labels: Value) -> bool:
    """Caffe2's operator has a gradient, but does not cap each item's loss at 87.3 as Caffe does."""
    is_mean = op.normalization != "NONE" and op.ignore_label is None
    return is_mean and (scores.rank, op.axis, labels.rank) == (2, 1, 1)


@spells_for_training(ops.SoftmaxLoss, "SoftmaxWithLoss", _is_plain_loss)
def _softmax_loss(net: Builder, op: ops.SoftmaxLoss, scores: Value, labels: Value) -> str:
    classes = net("Cast", labels, to=INT32)
    return net.several(("prob", ""), "SoftmaxWithLoss", scores, classes)[1]
