"""The ops that are a layer of BVLC Caffe."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from netc.ir import Ints, Node, Op, Value, ops
from netc.ir.ops.loss import NormalizedLoss
from netc.ir.ops.windows import Pads, split_pads
from netc.targets.caffe.builder import Builder, Operand, Top, spells
from netc.targets.caffe.primitives import cut, padded, sizes
from netc.targets.views import array_of, is_implied, is_known, unimplied


def plain(
    kind: type[Op], type: str, fits: Callable[..., bool] = lambda *_: True, **fields: str
) -> None:
    """Spells an op as one layer. `fields` gives the op's attribute for each field of its block."""

    @spells(kind, type, fits)
    def write(net: Builder, op: Op, *operands: Value) -> list[Top]:
        param = {name: getattr(op, attribute) for name, attribute in fields.items()}
        return net.several(len(net.node.outputs), type, *operands, **param)


plain(ops.Identity, "Split")
plain(ops.Dropout, "Dropout", dropout_ratio="ratio")
plain(ops.ReLU, "ReLU", negative_slope="slope")
plain(ops.ELU, "ELU", alpha="alpha")
plain(ops.Sigmoid, "Sigmoid")
plain(ops.Tanh, "TanH")
plain(ops.Abs, "AbsVal")
plain(ops.Softplus, "BNLL")
plain(ops.Exp, "Exp")
plain(ops.Log, "Log")
plain(ops.Threshold, "Threshold", threshold="threshold")
plain(ops.Power, "Power", power="power", scale="scale", shift="shift")
plain(ops.Softmax, "Softmax", axis="axis")
plain(ops.LRN, "LRN", local_size="size", alpha="alpha", beta="beta", k="k")
plain(ops.Concat, "Concat", axis="axis")
plain(ops.Tile, "Tile", axis="axis", tiles="tiles")
plain(ops.BatchReindex, "BatchReindex")
plain(ops.Filter, "Filter")
plain(ops.LSTMUnit, "LSTMUnit")
plain(ops.MultinomialLogisticLoss, "MultinomialLogisticLoss")
plain(ops.EuclideanLoss, "EuclideanLoss")
plain(ops.ContrastiveLoss, "ContrastiveLoss", margin="margin", legacy_version="legacy")
plain(ops.Accuracy, "Accuracy", top_k="k", axis="axis", ignore_label="ignore_label")


def _has_weights(op: Op, x: Value, *blobs: Value) -> bool:
    return all(map(is_known, blobs))


@spells(ops.StopGradient, "Split")
def _stop_gradient(net: Builder, op: ops.StopGradient, x: Value) -> Top:
    top = net("Split", x)
    top.layer.message["propagate_down"] = [False]
    return top


# Windows


def _sides(name: str, stem: str, values: Ints, default: int | None) -> dict[str, Any]:
    """The fields for a window's kernel, stride, pad or dilation, in their shortest form."""
    if len(set(values)) == 1:
        return {} if values[0] == default else {name: values[:1]}
    if len(values) == 2 and stem:
        return {f"{stem}_h": values[0], f"{stem}_w": values[1]}
    return {name: values}


def _window(kernel: Ints, stride: Ints, pads: Pads, dilation: Ints = (1,)) -> dict[str, Any]:
    return (
        _sides("kernel_size", "kernel", kernel, None)
        | _sides("stride", "stride", stride, 1)
        | _sides("pad", "pad", tuple(map(min, pads)), 0)
        | _sides("dilation", "", dilation, 1)
    )


def _evened(net: Builder, x: Value, pads: Pads) -> Operand:
    """Pads `x` by what one end has more than the other, since Caffe pads both ends alike."""
    return padded(net, x, split_pads(pads)[1], 0.0)


@spells(ops.Conv, "Convolution", _has_weights)
def _convolution(net: Builder, op: ops.Conv, x: Value, *blobs: Value) -> Top:
    return _filter(net, "Convolution", op, _evened(net, x, op.pads), blobs)


@spells(ops.Deconv, "Deconvolution", _has_weights)
def _deconvolution(net: Builder, op: ops.Deconv, x: Value, *blobs: Value) -> Top:
    y, shape = _filter(net, "Deconvolution", op, x, blobs), sizes(net.node.output.shape)
    for axis, (before, after) in enumerate(op.pads, 2):
        start = before - min(before, after)
        y = cut(net, y, axis, start, start + shape[axis], shape[axis] + abs(before - after))
    return y


def _filter(
    net: Builder, type: str, op: ops.Convolution, x: Operand, blobs: tuple[Value, ...]
) -> Top:
    window = _window(array_of(blobs[0]).shape[2:], op.stride, op.pads, op.dilation)
    own = {"num_output": net.node.output.shape[1], "bias_term": len(blobs) > 1, "group": op.groups}
    return net(type, x, blobs=blobs, **own, **window)


@spells(ops.Im2col, "Im2col")
def _im2col(net: Builder, op: ops.Im2col, x: Value) -> Top:
    window = _window(op.kernel, op.stride, op.pads, op.dilation)
    return net("Im2col", _evened(net, x, op.pads), **window)


def _is_caffe_pool(op: ops.Pool, x: Value) -> bool:
    sides = zip(op.pads, op.kernel, strict=True)
    return x.rank == 4 and not op.skips_pads and all(a == b < size for (a, b), size in sides)


@spells(ops.MaxPool, "Pooling", _is_caffe_pool)
@spells(ops.AvgPool, "Pooling", _is_caffe_pool)
@spells(ops.MaxPoolMask, "Pooling", _is_caffe_pool)
def _pool(net: Builder, op: ops.Pool, x: Value) -> Top:
    """Caffe 1.0 always rounds up. Where the op rounds down, the last windows are cut off."""
    param = _window(op.kernel, op.stride, op.pads)
    method = "AVE" if isinstance(op, ops.AvgPool) else "MAX"
    y = net.several(1 + isinstance(op, ops.MaxPoolMask), "Pooling", x, pool=method, **param)[-1]
    wanted, made = (sizes(pool.infer(x.type).shape) for pool in (op, replace(op, ceil=True)))
    for axis in (2, 3):
        y = cut(net, y, axis, 0, wanted[axis], made[axis])
    return y


@spells(ops.GlobalMaxPool, "Pooling", lambda op, x: x.rank == 4)
@spells(ops.GlobalAvgPool, "Pooling", lambda op, x: x.rank == 4)
def _global_pool(net: Builder, op: Op, x: Value) -> Top:
    method = "AVE" if isinstance(op, ops.GlobalAvgPool) else "MAX"
    return net("Pooling", x, pool=method, global_pooling=True)


@spells(ops.SpatialPyramid, "SPP")
def _pyramid(net: Builder, op: ops.SpatialPyramid, x: Value) -> Top:
    return net("SPP", x, pyramid_height=op.levels, pool="AVE" if op.average else "MAX")


# Layers with weights


@spells(ops.Linear, "InnerProduct", _has_weights)
def _linear(net: Builder, op: ops.Linear, x: Value, weight: Value, *bias: Value) -> Top:
    own = {"num_output": weight.shape[0], "bias_term": bool(bias), "axis": x.rank - 1}
    blobs = unimplied(weight), *bias
    return net("InnerProduct", unimplied(x), blobs=blobs, transpose=is_implied(weight.node), **own)


@spells(ops.Embed, "Embed", _has_weights)
def _embed(net: Builder, op: ops.Embed, indices: Value, table: Value, *bias: Value) -> Top:
    own = {"input_dim": table.shape[0], "num_output": table.shape[1], "bias_term": bool(bias)}
    return net("Embed", indices, blobs=(table, *bias), **own)


@spells(ops.PReLU, "PReLU", lambda op, x, slope: is_known(slope) and x.rank > 1)
def _prelu(net: Builder, op: ops.PReLU, x: Value, slope: Value) -> Top:
    return net("PReLU", x, blobs=[slope], channel_shared=not slope.rank)


def _scale_fits(op: Op, x: Value, factor: Value, *bias: Value) -> bool:
    return all(is_known(each) and each.shape == factor.shape for each in bias)


def _is_gain_of_normalize(node: Node[Op]) -> bool:
    """Whether it is the factor that SSD's Normalize has as its own blob."""
    x, factor = node.inputs[:2]
    norm = x.produced_by(ops.L2Normalize)
    is_one_layer = norm is not None and norm.origin == node.origin and x.is_private_to(node)
    is_gain = node.op == ops.Scale(1) and len(node.inputs) == 2 and factor.rank <= 1
    return is_one_layer and is_gain and is_known(factor)


@spells(ops.Scale, "Scale", _scale_fits)
@spells(ops.Bias, "Bias")
def _scale(net: Builder, op: ops.Scale | ops.Bias, x: Operand, first: Value, *bias: Value) -> Top:
    if isinstance(x, Value) and _is_gain_of_normalize(net.node):
        net.hold(net.top(x).layer, [first], channel_shared=not first.rank)
        return net.top(x)
    own: dict[str, Any] = {"axis": op.axis if first.rank else 0} | (
        {"bias_term": True} if bias else {}
    )
    if is_known(first):
        return net(op.kind, x, blobs=(first, *bias), num_axes=first.rank, **own)
    return net(op.kind, x, first, blobs=bias, **own)


@spells(ops.BatchNorm, "BatchNorm", _has_weights)
def _batch_norm(
    net: Builder, op: ops.BatchNorm, x: Value, mean: Value, variance: Value, *affine: Value
) -> Top:
    """Fresh statistics are left to the phase, so that training gathers them."""
    is_fresh = (stored := mean.produced_by(ops.Parameter)) is not None and stored.op.fresh
    own = {"eps": op.eps, "moving_average_fraction": op.momentum}
    blobs = array_of(mean), array_of(variance), np.ones(1, np.float32)
    y = net("BatchNorm", x, blobs=blobs, use_global_stats=None if is_fresh else True, **own)
    y.label = net.node.output.name
    origins = (origin for origin in net.node.origins if origin.type == "BatchNorm")
    y.layer.origin = next(origins, y.layer.origin)
    return _scale(net, ops.Scale(1), y, *affine) if affine else y


@spells(
    ops.Standardize, "BatchNorm", lambda op, x: x.rank > 1 and op.axes == (0, *range(2, x.rank))
)
def _batch_statistics(net: Builder, op: ops.Standardize, x: Value) -> Top:
    blobs = [np.zeros(size, np.float32) for size in (*sizes(x.shape[1:2]) * 2, 1)]
    saved = [slot.values for slot in x.graph.source.blob_slots.get(net.node.origin, ())]
    if [each.size for each in saved] == [each.size for each in blobs]:  # which deployment needs
        blobs = [each.reshape(-1) for each in saved]
    return net("BatchNorm", x, blobs=blobs, use_global_stats=False, eps=op.eps)


def _recurrent_fits(op: ops.Recurrent, *operands: Value) -> bool:
    return all(map(is_known, operands[_bottom_count(op) :]))


def _bottom_count(op: ops.Recurrent) -> int:
    return 2 + op.static + op.exposed * op.state_count


@spells(ops.LSTM, "LSTM", _recurrent_fits)
@spells(ops.RNN, "RNN", _recurrent_fits)
def _recurrent(net: Builder, op: ops.Recurrent, *operands: Value) -> list[Top]:
    bottoms, blobs = operands[: _bottom_count(op)], operands[_bottom_count(op) :]
    own = {"num_output": net.node.outputs[0].shape[2], "expose_hidden": op.exposed}
    return net.several(len(net.node.outputs), op.kind, *bottoms, blobs=blobs, **own)


# The rest


@spells(ops.SpatialLRN, "LRN")
def _spatial_lrn(net: Builder, op: ops.SpatialLRN, x: Value) -> Top:
    own = {"local_size": op.size, "alpha": op.alpha, "beta": op.beta}
    return net("LRN", x, norm_region="WITHIN_CHANNEL", **own)


@spells(ops.MVN, "MVN", lambda op, x: x.rank == 4 and op.axis in (1, 2))
def _mvn(net: Builder, op: ops.MVN, x: Value) -> Top:
    own = {"normalize_variance": op.normalize_variance, "eps": op.eps}
    return net("MVN", x, across_channels=op.axis == 1, **own)


@spells(ops.ArgMax, "ArgMax")
def _argmax(net: Builder, op: ops.ArgMax, x: Value) -> Top:
    top = net("ArgMax", x, top_k=op.k, out_max_val=op.values)
    if op.axis is not None:  # even 0, its default, differs from none
        param = top.layer.message["argmax_param"] = top.layer.message.argmax_param
        param["axis"] = op.axis
    return top


@spells(ops.ReduceMax, "ArgMax", lambda op, x: op.keep and len(op.axes) == 1)
def _maximum(net: Builder, op: ops.ReduceMax, x: Value) -> Top:
    return _argmax(net, ops.ArgMax(1, op.axes[0], values=True), x)


@spells(ops.HingeLoss, "HingeLoss")
def _hinge_loss(net: Builder, op: ops.HingeLoss, *operands: Value) -> Top:
    return net("HingeLoss", *operands, norm="L2" if op.squared else "L1")


@spells(ops.SoftmaxLoss, "SoftmaxWithLoss")
@spells(ops.InfogainLoss, "InfogainLoss")
@spells(ops.SigmoidCrossEntropyLoss, "SigmoidCrossEntropyLoss")
def _normalized_loss(net: Builder, op: NormalizedLoss, *operands: Value) -> Top:
    type = "SoftmaxWithLoss" if isinstance(op, ops.SoftmaxLoss) else op.kind
    top = net(type, *operands, axis=op.axis)
    settings = {"normalization": op.normalization, "ignore_label": op.ignore_label}
    top.layer.message["loss_param"] = settings
    return top
