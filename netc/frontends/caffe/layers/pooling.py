"""Pooling, and the layers that change the resolution back."""

from __future__ import annotations

import math
from dataclasses import replace

from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.layers.convolution import ND_FIELDS, nd_window
from netc.frontends.caffe.registry import lowers
from netc.ir import Dim, Ints, ShapeError, Value, ops
from netc.ir.ops.windows import Pads
from netc.ir.types import FLT_MIN, agree, describe, expect_rank, pinned_shape

_REPEATED = ("kernel_size", "stride", "pad")
_CARRIERS = (
    ops.Identity,
    ops.StopGradient,
    ops.Reshape,
    ops.Slice,
    ops.Concat,
    ops.Tile,
    ops.Expand,
)


@lowers("Pooling", "pooling_param")
def pooling(layer: Layer, x: Value) -> list[Value]:
    param, method = layer.param, layer.param.pool
    layer.reject(ND_FIELDS, "`NdPooling`")
    wants_mask = method == "MAX" and len(layer.tops) == 2
    is_volume = x.rank == 5 or any(len(param[name]) == 3 for name in _REPEATED)
    kernel, stride, pad = _geometry(layer, 3 if is_volume else 2)
    if method not in ("MAX", "AVE") and (method != "STOCHASTIC" or layer.is_training or any(pad)):
        raise layer.error("can pool stochastically only at inference and without `pad`", "pool")
    if is_volume:
        return [_cudnn_pool(layer, x, kernel, stride, tuple((cells, cells) for cells in pad))]
    expect_rank(x.shape, 4)
    if not kernel and method != "STOCHASTIC" and not wants_mask:
        return [(ops.GlobalMaxPool if method == "MAX" else ops.GlobalAvgPool)()(x)]

    kernel = kernel or pinned_shape(x.shape[2:], "the size of the input")
    rounds_up = param.ceil_mode and param.round_mode == "CEIL"
    window = kernel, stride, tuple((cells, cells) for cells in pad), rounds_up
    largest, mean = ops.MaxPool(*window), ops.AvgPool(*window)
    layer.check_padding(x, largest.floor_pads(x.shape))
    if param.torch_pooling and largest.infer(x.type) != replace(largest, ceil=False).infer(x.type):
        raise layer.error(
            "has `torch_pooling`, which rounds down in some forks and does nothing in others",
            "torch_pooling",
            code="ambiguous-fork",
            help="write `round_mode: FLOOR` in its place, or remove it",
        )
    if wants_mask:
        layer.check_window(math.prod(kernel))
        return [largest(x), ops.MaxPoolMask(*window)(x)]
    if method == "STOCHASTIC":
        return [mean(x * x) / (mean(x) + FLT_MIN)]
    return [largest(x) if method == "MAX" else mean(x)]


@lowers("NdPooling", "pooling_param", fork="video-caffe")
def nd_pooling(layer: Layer, x: Value) -> Value:
    layer.reject(_REPEATED, "`Pooling`")
    if layer.param.global_pooling:
        return _cudnn_pool(layer, x, (), (), ())
    return _cudnn_pool(layer, x, *nd_window(layer, x))


def _cudnn_pool(layer: Layer, x: Value, kernel: Ints, stride: Ints, pads: Pads) -> Value:
    """Lowers the video forks' pooling, which has cuDNN's numbers at BVLC's output size."""
    if (method := layer.param.pool) not in ("MAX", "AVE"):
        raise layer.error("needs `pool` to be MAX or AVE", "pool")
    if not kernel:
        return (ops.GlobalMaxPool if method == "MAX" else ops.GlobalAvgPool)()(x)
    expect_rank(x.shape, 2 + len(kernel))
    rounds_up = layer.param.ceil_mode and layer.param.round_mode == "CEIL"
    op = (ops.MaxPool if method == "MAX" else ops.AvgPool)(kernel, stride, pads, rounds_up)
    layer.check_padding(x, op.floor_pads(x.shape))
    if method == "AVE" and not agree(
        op.infer(x.type).shape, replace(op, ceil=False).infer(x.type).shape
    ):
        predicate = "has a last window past the edge, for which cuDNN's divisor is not known"
        raise layer.error(predicate, "pool", code="unsupported")
    return op(x)


def _geometry(layer: Layer, axes: int) -> tuple[Ints, Ints, Ints]:
    """The kernel, stride and pad. Global pooling has no kernel."""
    stride, pad = _per_axis(layer, "stride", axes, 1), _per_axis(layer, "pad", axes, 0)
    if layer.param.global_pooling:
        has_kernel = any(map(layer.param.has, ("kernel_size", "kernel_h", "kernel_w")))
        if has_kernel or max(stride) > 1 or any(pad):
            raise layer.error("is global, so it takes no kernel, stride or pad", "global_pooling")
        return (), stride, pad
    kernel = _per_axis(layer, "kernel_size", axes, 0)
    if any(cells >= size for cells, size in zip(pad, kernel, strict=True)):
        raise layer.error("needs `pad` to be smaller than the kernel", "pad")
    return kernel, stride, pad


def _per_axis(layer: Layer, name: str, axes: int, default: int) -> Ints:
    """Reads a field that ECO and R-C3D may give once for each axis."""
    param, stem = layer.param, name.removesuffix("_size")
    if param.has(f"{stem}_h") or param.has(f"{stem}_w"):
        if axes != 2:
            raise layer.error(f"pools {axes} axes, so it needs `{name}`", code="shape-mismatch")
        return pair(layer, name, stem)
    values = param[name] or [default]
    if axes == 2 and len(set(values)) > 1:
        raise layer.error(f"takes one `{name}`, or `{stem}_h` and `{stem}_w`", name)
    if len(values) not in (1, axes):
        raise layer.error(f"takes one `{name}`, or one for each axis of a volume", name)
    if name != "pad" and min(values) < 1:
        raise layer.error(
            f"needs `{name}` to be positive" if param[name] else f"needs `{name}`", name
        )
    return tuple(values) if len(values) == axes else (values[0],) * axes


def pair(layer: Layer, name: str, stem: str) -> Ints:
    """Returns the values for height and width, from `name` or from `stem`_h and `stem`_w."""
    param, (down, across) = layer.param, (f"{stem}_h", f"{stem}_w")
    given = [field for field in (down, across) if param.has(field)]
    if given and (len(given) == 1 or param.has(name)):
        raise layer.error(f"takes either `{name}` or both `{down}` and `{across}`", given[0])
    read = param.__getitem__ if name == "pad" else layer.positive
    return tuple(map(read, given or [name] * 2))


@lowers("SPP", "spp_param")
def spatial_pyramid(layer: Layer, x: Value) -> Value:
    expect_rank(x.shape, 4)
    levels, method = layer.positive("pyramid_height"), layer.param.pool
    if method not in ("MAX", "AVE") or levels > 16:
        raise layer.error("needs `pool` to be MAX or AVE, and at most 16 levels", "pool")
    if levels == 1:
        return (ops.GlobalMaxPool if method == "MAX" else ops.GlobalAvgPool)()(x)
    return ops.SpatialPyramid(levels, method == "AVE")(x)


@lowers("Upsample", "upsample_param", fork="SegNet, YOLO ports")
def upsample(layer: Layer, x: Value, mask: Value | None = None) -> Value:
    """Lowers Upsample: SegNet's unpooling with a mask, and nearest neighbour without."""
    expect_rank(x.shape, 4)
    param = layer.param
    if mask is None:
        if stray := [name for name in param.given if name != "scale"]:
            predicate = f"has `{stray[0]}`, which needs a pooling mask as a second bottom"
            raise layer.error(predicate, stray[0])
        if not param.has("scale"):
            advice = "if it should enlarge, write `upsample_param { scale: 2 }`"
            layer.warn("default-scale", "has no `scale`, so it changes nothing", help=advice)
        return ops.UpsampleNearest((layer.positive("scale") if param.has("scale") else 1,) * 2)(x)
    if not _may_be_mask(mask):
        predicate = "needs the mask of a MAX pooling as its second bottom, as in SegNet"
        advice = "another fork's layer of this name needs a `--plugin`"
        raise layer.error(predicate, code="ambiguous-fork", help=advice)
    if param.has("upsample_h") and param.has("upsample_w"):
        pinned_shape(x.shape[2:], "with `upsample_h` and `upsample_w`, the size of the input")
        return ops.MaxUnpool((layer.positive("upsample_h"), layer.positive("upsample_w")))(x, mask)
    is_scaled = any(map(param.has, ("scale", "scale_h", "scale_w")))
    scales = pair(layer, "scale", "scale") if is_scaled else (2, 2)
    axes = zip(x.shape[2:], scales, (param.pad_out_h, param.pad_out_w), strict=True)
    return ops.MaxUnpool(tuple(extent * scale - int(less) for extent, scale, less in axes))(x, mask)


def _may_be_mask(value: Value) -> bool:
    """Whether a value may be a pooling mask.

    A mask can be copied or rearranged, but not computed with. Tiny-DSOD passes a feature map.
    """
    while isinstance(value.node.op, _CARRIERS):
        value = value.node.inputs[0]
    return isinstance(value.node.op, ops.MaxPoolMask | ops.Input | ops.Stored)


@lowers("Interp", "interp_param", fork="DeepLab, PSPNet")
def interp(layer: Layer, x: Value, like: Value | None = None) -> Value:
    """Resizes bilinearly. In the Residual Attention Network, a second bottom gives the size."""
    expect_rank(x.shape, 4)
    param = layer.param
    if max(param.pad_beg, param.pad_end) > 0:
        raise layer.error("can only crop, so its pads cannot be positive", "pad_beg")
    for axis in (2, 3):
        x = x.slice(axis, -param.pad_beg, x.shape[axis] + param.pad_end)
    if x.type.size == 0:
        raise ShapeError(f"the pads leave {describe(x.shape)} of the input")

    if like is not None:
        for name in filter(param.has, ("height", "width", "zoom_factor", "shrink_factor")):
            raise layer.error(f"takes its size from `{name}` or a second bottom, not both", name)
        expect_rank(like.shape, 4, "the second bottom")
        return ops.ResizeBilinear(like.shape[2:])(x)

    def resized(extent: Dim) -> Dim:
        return (extent - 1) // layer.positive("shrink_factor") * layer.positive("zoom_factor") + 1

    factors = param.has("shrink_factor") + param.has("zoom_factor")
    if factors != 1 and param.has("height") and param.has("width"):
        return ops.ResizeBilinear((layer.positive("height"), layer.positive("width")))(x)
    if not factors:
        raise layer.error("needs `zoom_factor`, `shrink_factor`, or `height` and `width`")
    return ops.ResizeBilinear(tuple(map(resized, x.shape[2:])))(x)
