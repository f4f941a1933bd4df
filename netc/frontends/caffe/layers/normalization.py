"""Normalising layers. Three forks wrote a batch normalisation of their own."""

from __future__ import annotations

import numpy as np

from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.registry import lowers
from netc.ir import ShapeError, Value, ops
from netc.ir.ops import Parameter, Role
from netc.ir.types import describe, expect_rank, pinned


@lowers("BatchNorm", "batch_norm_param", in_place=True)
def batch_norm(layer: Layer, x: Value) -> Value:
    param, channels = layer.param, _channels(x)
    if (
        layer.saved_blobs == 5
        or param.scale_bias
        or param.has("scale_filler")
        or param.has("bias_filler")
    ):
        return _nvcaffe_batch_norm(layer, x)
    if layer.is_training if not param.has("use_global_stats") else not param.use_global_stats:
        layer.blob_count = 3
        return _standardized(x, param.eps)

    # Caffe keeps running sums, and in a third blob the weight to divide them by.
    sums = [layer.trained(index, (channels,)) for index in (0, 1)]
    weight = layer.trained(2, (1,))
    with np.errstate(all="ignore"):
        gain = np.float32(0) if weight is None or weight[0] == 0 else 1 / weight[0]
        statistics = [None if total is None else total * gain for total in sums]
    for index, (role, array) in enumerate(zip((Role.MEAN, Role.VARIANCE), statistics, strict=True)):
        op = Parameter(layer.name, index, role, (channels,), array, lr_mult=0.0)
        layer.parameters[index] = layer.graph.add(op).output
    return ops.BatchNorm(param.eps, param.moving_average_fraction)(x, *layer.parameters.values())


def _nvcaffe_batch_norm(layer: Layer, x: Value) -> Value:
    """It has a scale and a bias of its own, and leaves its statistics undivided."""
    param, shape = layer.param, (_channels(x),)
    last = layer.context.parameters.saved(layer.message, 4)
    is_old_order = last is not None and last.array.size == 1 and shape != (1,)
    mean, variance, scale, bias = (2, 3, 0, 1) if is_old_order else (0, 1, 3, 4)
    layer.blob_count = 5

    def blob(index: int, role: Role, filler: str | float = 0.0) -> Value:
        saved = layer.context.parameters.saved(layer.message, index)
        as_image = saved is not None and saved.array.shape == (1, *shape, 1, 1)
        return layer.blob(index, (1, *shape, 1, 1) if as_image else shape, role, filler, view=shape)

    affine = (
        blob(scale, Role.SCALE, "scale_filler" if param.has("scale_filler") else 1.0),
        blob(bias, Role.BIAS, "bias_filler"),
    )
    eps = max(param.eps, 1e-5)
    if layer.is_training:
        return ops.Scale(1)(_standardized(x, eps), *affine)
    statistics = blob(mean, Role.MEAN), blob(variance, Role.VARIANCE)
    return ops.BatchNorm(eps, param.moving_average_fraction)(x, *statistics, *affine)


@lowers("BN", "bn_param", in_place=True, fork="SegNet, PSPNet")
def bn(layer: Layer, x: Value) -> Value:
    param, channels = layer.param, _channels(x)

    def blob(index: int, role: Role, filler: str | float = 0.0) -> Value:
        return layer.blob(index, (1, channels, 1, 1), role, filler, view=(channels,))

    segnet = any(map(param.has, ("scale_filler", "shift_filler", "bn_mode")))
    pspnet = any(map(param.has, ("slope_filler", "bias_filler", "momentum", "eps", "frozen")))
    if segnet == pspnet and layer.saved_blobs not in (2, 4):
        raise layer.error(
            "could be SegNet's or PSPNet's, and neither its fields nor the weights tell"
        )
    if layer.saved_blobs == 2 if segnet == pspnet else segnet:
        # SegNet keeps no statistics: unless told otherwise, it takes the batch's in any phase.
        x = x if param.bn_mode == "INFERENCE" else _standardized(x, 1e-9)
        return ops.Scale(1)(
            x, blob(0, Role.SCALE, "scale_filler"), blob(1, Role.BIAS, "shift_filler")
        )
    affine = blob(0, Role.SCALE, "slope_filler"), blob(1, Role.BIAS, "bias_filler")
    if layer.is_training and not param.frozen:
        layer.blob_count = 4
        return ops.Scale(1)(_standardized(x, param.eps), *affine)
    return ops.BatchNorm(param.eps, param.momentum)(
        x, blob(2, Role.MEAN), blob(3, Role.VARIANCE), *affine
    )


@lowers("LRN", "lrn_param")
def lrn(layer: Layer, x: Value) -> Value:
    expect_rank(x.shape, 4)
    param = layer.param
    if param.local_size % 2 == 0:
        raise layer.error("needs `local_size` to be odd", "local_size")
    if param.norm_region == "WITHIN_CHANNEL":  # which ignores `k`
        return ops.SpatialLRN(param.local_size, param.alpha, param.beta)(x)
    return ops.LRN(param.local_size, param.alpha, param.beta, param.k)(x)


@lowers("MVN", "mvn_param", in_place=True)
def mvn(layer: Layer, x: Value) -> Value:
    param = layer.param
    x = x.reshape(*x.shape, *[1] * (4 - x.rank))
    expect_rank(x.shape, 4)
    return ops.MVN(1 if param.across_channels else 2, param.eps, param.normalize_variance)(x)


@lowers("Normalize", "norm_param", in_place=True, fork="SSD")
def normalize(layer: Layer, x: Value) -> Value:
    param, channels, whole = layer.param, _channels(x), tuple(range(1, x.rank))
    if (
        not layer.message.has("norm_param")
        and layer.context.parameters.weights
        and not layer.saved_blobs
    ):
        return ops.L2Normalize(whole, 0.0)(x)  # yjxiong's layer of this name has no blob
    y = ops.L2Normalize(whole if param.across_spatial else (1,), param.eps)(x)
    filler = "scale_filler" if param.has("scale_filler") else 1.0
    return ops.Scale(1)(
        y, layer.blob(0, () if param.channel_shared else (channels,), Role.SCALE, filler)
    )


@lowers("Softmax", "softmax_param", in_place=True)
def softmax(layer: Layer, x: Value) -> Value:
    return ops.Softmax(layer.axis(x))(x)


def _channels(x: Value) -> int:
    if x.rank < 2:
        raise ShapeError(f"the input needs a channel axis, but it is {describe(x.shape)}")
    return pinned(x.shape[1], "the number of channels")


def _standardized(x: Value, eps: float) -> Value:
    return ops.Standardize((0, *range(2, x.rank)), eps)(x)
