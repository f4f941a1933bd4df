"""Normalising layers. Several forks wrote a batch normalisation of their own."""

from __future__ import annotations

import numpy as np

from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.registry import lowers
from netc.ir import ShapeError, Value, ops
from netc.ir.dims import product
from netc.ir.ops import Parameter, Role
from netc.ir.types import describe, expect_rank, pinned
from netc.support.diagnostics import error


@lowers("BatchNorm", "batch_norm_param", in_place=True)
def batch_norm(layer: Layer, x: Value) -> Value:
    param, channels = layer.param, _channels(x)
    has_fillers = param.has("scale_filler") or param.has("bias_filler")
    if layer.saved_blobs == 5 or param.scale_bias or has_fillers:
        return _nvcaffe_batch_norm(layer, x)
    if not param.use_global_stats if param.has("use_global_stats") else layer.is_training:
        layer.blob_count, layer.saved_shapes = 3, dict.fromkeys((0, 1), (channels,))
        return _standardized(layer, x, param.eps, "use_global_stats")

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
    """The BatchNorm of five blobs, which has a scale and a bias, and stores plain statistics."""
    param, shape = layer.param, (_channels(x),)
    is_old_order = (last := layer.saved(4)) is not None and last.size == 1 and shape != (1,)
    mean, variance, scale, bias = (2, 3, 0, 1) if is_old_order else (0, 1, 3, 4)
    layer.blob_count, layer.saved_shapes = 5, dict.fromkeys((mean, variance), shape)
    affine = (
        layer.vector(scale, shape, Role.SCALE, "scale_filler", otherwise=1.0),
        layer.vector(bias, shape, Role.BIAS, "bias_filler"),
    )
    eps = max(param.eps, 1e-5)
    if _uses_batch_statistics(layer):
        return ops.Scale(1)(_standardized(layer, x, eps, "use_global_stats"), *affine)
    statistics = layer.vector(mean, shape, Role.MEAN), layer.vector(variance, shape, Role.VARIANCE)
    return ops.BatchNorm(eps, param.moving_average_fraction)(x, *statistics, *affine)


def _uses_batch_statistics(layer: Layer) -> bool:
    """For five blobs. NVCaffe and Xilinx's cuDNN layer go by the phase, its CPU by the field."""
    param = layer.param
    if not param.has("use_global_stats") or param.use_global_stats != layer.is_training:
        return layer.is_training
    if (chosen := layer.context.options.bn_statistics) is not None:
        return chosen == "batch"
    by_field, by_phase = ("stored", "batch") if layer.is_training else ("batch", "stored")
    raise error(
        "ambiguous-fork",
        f"`use_global_stats: {str(param.use_global_stats).lower()}` in a `BatchNorm` of five blobs "
        "is honoured by some forks and ignored by others",
        next(
            other.batch_norm_param.span("use_global_stats")
            for other in layer.context.net.find(layer.message.type)
            if other.batch_norm_param.get("use_global_stats") == param.use_global_stats
        ),
        help=f"pass `--bn-statistics {by_field}` for Xilinx's Caffe on the CPU, "
        f"or `--bn-statistics {by_phase}` for NVCaffe and for Xilinx's with cuDNN",
    )


@lowers("BN", "bn_param", in_place=True, fork="SegNet, PSPNet")
def bn(layer: Layer, x: Value) -> Value:
    param, shape = layer.param, (_channels(x),)
    layer.saved_shapes = dict.fromkeys(range(4), (1, *shape, 1, 1))
    if _is_segnet(layer):
        # SegNet keeps no statistics: unless told otherwise, it takes the batch's in any phase.
        x = x if param.bn_mode == "INFERENCE" else _standardized(layer, x, 1e-9, "bn_mode")
        scale = layer.vector(0, shape, Role.SCALE, "scale_filler")
        return ops.Scale(1)(x, scale, layer.vector(1, shape, Role.BIAS, "shift_filler"))
    slope = layer.vector(0, shape, Role.SCALE, "slope_filler")
    bias = layer.vector(1, shape, Role.BIAS, "bias_filler")
    if layer.is_training and not param.frozen:
        layer.blob_count = 4
        return ops.Scale(1)(_standardized(layer, x, param.eps), slope, bias)
    mean = layer.vector(2, shape, Role.MEAN)
    if _stores_inverse_deviation(layer):
        x = ops.Scale(1)(ops.Bias(1)(x, -mean), layer.vector(3, shape, Role.VARIANCE, 1.0))
        return ops.Scale(1)(x, slope, bias)
    variance = layer.vector(3, shape, Role.VARIANCE)
    return ops.BatchNorm(param.eps, param.momentum)(x, mean, variance, slope, bias)


def _stores_inverse_deviation(layer: Layer) -> bool:
    """Whether the last blob is 1 / sqrt(variance + eps). Nothing in the layer itself says so."""
    if (chosen := layer.context.options.bn_blob) is not None:
        return chosen == "inverse-deviation"
    if not (hint := _hint_of_inverse_deviation(layer)):
        return False
    if not layer.saved_blobs:
        return True
    raise error(
        "ambiguous-fork",
        f"the fourth blob of `BN` may hold the variance or the inverse deviation, since {hint}",
        layer.context.net.find("BN")[0].span("name"),
        help="pass `--bn-blob inverse-deviation` for the Residual Attention Network, caffe-windows "
        "and yjxiong's or Cysu's Caffe before April 2016; else `--bn-blob variance`",
    )


def _hint_of_inverse_deviation(layer: Layer) -> str:
    net, weights = layer.context.net, layer.context.parameters.weights
    if weights and layer.name in weights.inverse_bn:
        return "`bn_param` has the field number of forks that store the inverse"
    if net.message.has("richness"):
        return "the net has `richness`"
    if any(len(interp.bottom) == 2 for interp in net.find("Interp")):
        return "an `Interp` has two bottoms"
    return "the net has layers of caffe-windows" if _is_caffe_windows(layer) else ""


def _is_caffe_windows(layer: Layer) -> bool:
    others = layer.context.net.find("Flip", "Normalize")
    return any(other.type == "Flip" or other.has("normalize_param") for other in others)


def _is_segnet(layer: Layer) -> bool:
    segnet = any(map(layer.param.has, ("scale_filler", "shift_filler", "bn_mode")))
    pspnet = any(map(layer.param.has, ("slope_filler", "bias_filler", "momentum", "eps", "frozen")))
    if segnet != pspnet:
        return segnet
    if not layer.saved_blobs and (
        layer.context.options.bn_blob or _hint_of_inverse_deviation(layer)
    ):
        return False
    if layer.saved_blobs not in (2, 4):
        predicate = "could be SegNet's or PSPNet's, and neither its fields nor the weights tell"
        raise layer.error(predicate, code="ambiguous-fork", help="name the caffemodel with `-w`")
    return layer.saved_blobs == 2


@lowers("LRN", "lrn_param")
def lrn(layer: Layer, x: Value) -> Value:
    param = layer.param
    if param.local_size % 2 == 0:
        raise layer.error("needs `local_size` to be odd", "local_size")
    expect_rank(x.shape, 4)
    layer.check_window(param.local_size ** (2 if param.norm_region == "WITHIN_CHANNEL" else 1))
    if param.norm_region == "WITHIN_CHANNEL":  # which ignores `k`
        return ops.SpatialLRN(param.local_size, param.alpha, param.beta)(x)
    return ops.LRN(param.local_size, param.alpha, param.beta, param.k)(x)


@lowers("MVN", "mvn_param", in_place=True)
def mvn(layer: Layer, x: Value) -> Value:
    param, x = layer.param, _with_four_axes(x)
    return ops.MVN(1 if param.across_channels else 2, param.eps, param.normalize_variance)(x)


@lowers("Normalize", "norm_param", "normalize_param", in_place=True, fork="SSD, caffe-windows")
def normalize(layer: Layer, x: Value) -> list[Value]:
    param, channels, whole = layer.param, _channels(x), tuple(range(1, x.rank))
    is_bare = not layer.message.has("norm_param") and not layer.saved_blobs
    if layer.message.has("normalize_param") or (is_bare and _is_caffe_windows(layer)):
        return _normalize_positions(layer, x)
    if is_bare and layer.context.parameters.weights:
        return [ops.L2Normalize(whole, 0.0)(x)]  # yjxiong's layer of this name has no blob
    y = ops.L2Normalize(whole if param.across_spatial else (1,), param.eps)(x)
    shape = () if param.channel_shared else (channels,)
    return [ops.Scale(1)(y, layer.vector(0, shape, Role.SCALE, "scale_filler", otherwise=1.0))]


def _normalize_positions(layer: Layer, x: Value) -> list[Value]:
    """Lowers the Normalize of caffe-windows, whose second top is the divisor."""
    param = layer.message.normalize_param
    if param.normalize_type not in ("L1", "L2"):
        message = f"{layer.origin} needs `normalize_type` to be `L1` or `L2`"
        raise error("bad-parameter", message, param.span("normalize_type"))
    x, summed = _with_four_axes(x), ops.ReduceSum((1,), keep=True)
    if param.normalize_type == "L1":
        divisor = summed(ops.Abs()(x)) + 1e-6
    elif len(layer.tops) == 2:
        divisor = ops.Sqrt()(summed(ops.Power(2.0)(x)) + 1e-6)
    else:
        return [ops.L2Normalize((1,), 1e-6)(x)]
    return [x / divisor, divisor] if len(layer.tops) == 2 else [x / divisor]


@lowers("L2Norm", in_place=True, fork="Several")
def l2_norm(layer: Layer, x: Value) -> Value:
    """Scales each vector to length 1. On a map, some forks take the whole and some each pixel."""
    if _channels(x) != product(x.shape[1:]):
        predicate = "gets a map, which some forks normalise as a whole and some pixel by pixel"
        advice = "write it as `Normalize`, whose `across_spatial` says which"
        raise layer.error(predicate, code="ambiguous-fork", help=advice)
    return ops.L2Normalize((1,), 0.0)(x)


@lowers("ChannelNorm", fork="FlowNet 2")
def channel_norm(layer: Layer, x: Value) -> Value:
    return ops.Sqrt()(ops.ReduceSum((1,), keep=True)(ops.Power(2.0)(_with_four_axes(x))))


@lowers("Softmax", "softmax_param", in_place=True)
def softmax(layer: Layer, x: Value) -> Value:
    return ops.Softmax(layer.axis(x))(x)


def _with_four_axes(x: Value) -> Value:
    x = x.reshape(*x.shape, *[1] * (4 - x.rank))
    expect_rank(x.shape, 4)
    return x


def _channels(x: Value) -> int:
    if x.rank < 2:
        raise ShapeError(f"the input needs a channel axis, but it is {describe(x.shape)}")
    return pinned(x.shape[1], "the number of channels")


def _standardized(layer: Layer, x: Value, eps: float, reason: str = "") -> Value:
    if layer.context.options.phase == "TEST":
        predicate = "normalises by each batch's own statistics at inference too, as in Caffe"
        advice = f"if it should use the stored ones, see `{reason or 'phase'}`"
        layer.warn("batch-statistics", predicate, reason, help=advice)
    return ops.Standardize((0, *range(2, x.rank)), eps)(x)
