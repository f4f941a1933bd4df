"""Convolution in its many spellings."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.registry import lowers
from netc.ir import Dim, Ints, ShapeError, Value, ops
from netc.ir.dims import ceil_div, product
from netc.ir.ops import Role
from netc.ir.ops.windows import Pads
from netc.ir.types import common, describe, expect_rank, pinned

ND_FIELDS = ("kernel_shape", "stride_shape", "pad_shape")  # of video-caffe


class _Geometry(NamedTuple):
    axis: int
    kernel: Ints
    stride: Ints
    pads: Pads
    dilation: Ints

    @classmethod
    def of(cls, layer: Layer, x: Value) -> _Geometry:
        layer.reject(ND_FIELDS, "`NdConvolution`")
        axis = layer.axis(x)
        if (rank := x.rank - axis - 1) == 0:
            raise ShapeError(f"the input, {describe(x.shape)}, has no axis after the channels")
        dilation = _per_axis(layer, "dilation", "", rank, 1)
        if layer.param.has("hole"):
            if layer.param.dilation:
                raise layer.error("has both `hole` and `dilation`", "hole")
            dilation = (layer.positive("hole"),) * rank
        kernel = _per_axis(layer, "kernel_size", "kernel", rank, 0)
        pads = tuple((pad, pad) for pad in _per_axis(layer, "pad", "pad", rank, 0))
        return cls(axis, kernel, _per_axis(layer, "stride", "stride", rank, 1), pads, dilation)

    @property
    def reach(self) -> Ints:
        return tuple(d * (k - 1) + 1 for k, d in zip(self.kernel, self.dilation, strict=True))

    def batched(self, x: Value, compute: Callable[[Value], Value]) -> Value:
        """Runs a convolution with all axes before `axis` as the batch, as Caffe does."""
        outer = x.shape[: self.axis]
        y = compute(x.reshape(product(outer), *x.shape[self.axis :]))
        return y.reshape(*outer, *y.shape[1:])

    def fitted(self, x: Value) -> Pads:
        """Returns the pads, enlarged where the input is slightly smaller than the window.

        Caffe's division rounds toward zero, so a window a little too large still fits once.
        """
        axes = zip(x.shape[2:], self.reach, self.stride, self.pads, strict=True)
        pads = []
        for extent, reach, stride, (before, after) in axes:
            short = reach - (extent + before + after)
            extra = short if isinstance(short, int) and 0 < short < stride else 0
            pads.append((before, after + extra))
        return tuple(pads)


def _per_axis(layer: Layer, name: str, stem: str, rank: int, default: int) -> Ints:
    param, values = layer.param, layer.param[name]
    pair = [f"{stem}_h", f"{stem}_w"] if stem else []
    if any(map(param.has, pair)):
        if values:
            raise layer.error(f"takes either `{name}` or `{pair[0]}` and `{pair[1]}`", name)
        values = [param[field] if name == "pad" else layer.positive(field) for field in pair]
    if name != "pad" and min(values, default=default) < 1:
        raise layer.error(f"needs `{name}` to be positive" if values else f"needs `{name}`", name)
    if len(values) not in (0, 1, rank):
        predicate = f"gives `{name}` for {len(values)} axes, but its input has {rank} to slide over"
        raise layer.error(predicate, name, code="shape-mismatch")
    return tuple(values if len(values) == rank else (values or [default]) * rank)


def _blobs(layer: Layer, shape: Ints, outputs: int) -> list[Value]:
    fillers = layer.param.weight_filler.type, layer.param.bias_filler.type
    if fillers == ("diagonal", "constant") and not layer.saved_blobs:
        return _diagonal(layer, shape, outputs)
    weight = layer.blob(0, shape, Role.WEIGHT, "weight_filler")
    if not layer.param.bias_term:
        return [weight]
    return [weight, layer.blob(1, (outputs,), Role.BIAS, "bias_filler")]


def _diagonal(layer: Layer, shape: Ints, outputs: int) -> list[Value]:
    """Builds the weights of FlowNet's `diagonal` filler.

    FlowNet scales its result by a layer that no weights hold, and that this filler defines.
    """
    param = layer.param
    layer.check_size(shape, "blob 0")
    layer.context.parameters.reserve(layer.message, shape)
    weight, factors = np.zeros(shape, np.float32), param.weight_filler.diag_val
    for i in range(min(shape[:2])):
        weight[i, i] = (factors[i] if i < len(factors) else 1) / math.prod(shape[2:])
    bias = np.full(outputs, param.bias_filler.value if param.bias_term else 0)
    return [layer.graph.constant(weight), layer.graph.constant(bias)]


def _channels(layer: Layer, x: Value, axis: int) -> tuple[int, int, int]:
    outputs, groups = layer.positive("num_output"), layer.positive("group")
    if outputs % groups:
        raise layer.error(f"cannot divide {outputs} outputs into {groups} groups", "group")
    if (inputs := pinned(x.shape[axis], "the number of channels")) % groups:
        raise layer.misfit(f"has {groups} groups of channels", x, "group")
    return inputs, outputs, groups


def _convolve(
    layer: Layer, geometry: _Geometry, groups: int, x: Value, blobs: list[Value]
) -> Value:
    pads = geometry.fitted(x)
    layer.check_padding(x, pads)
    if layer.param.has("tf_pad"):
        pads = ((0, 0),) * len(pads)
        if layer.param.tf_pad == "SAME":
            x = ops.Pad(tuple(map(_same_padding, x.shape[2:], geometry.reach, geometry.stride)))(x)
    return ops.Conv(geometry.stride, pads, geometry.dilation, groups)(x, *blobs)


def _same_padding(extent: Dim, reach: int, stride: int) -> tuple[Dim, Dim]:
    """Returns TensorFlow's SAME padding, whose odd cell goes at the end."""
    total = (ceil_div(extent, stride) - 1) * stride + reach - extent
    if reach < stride:
        total = max(pinned(total, "the padding"), 0)
    return total // 2, total - total // 2


@lowers("Convolution", "convolution_param", in_place=True)
def convolution(layer: Layer, x: Value, *more: Value) -> list[Value]:
    reduce(common, (other.shape for other in more), x.shape)
    if layer.axis(x) == x.rank - 1 and layer.param.group == 1 and layer.in_place_top is None:
        # With no axis to slide over it is an inner product, and ignores its kernel.
        inputs, outputs, _ = _channels(layer, x, -1)
        blobs = _blobs(layer, (outputs, inputs), outputs)
        return [ops.Linear()(each, *blobs) for each in (x, *more)]
    geometry = _Geometry.of(layer, x)
    inputs, outputs, groups = _channels(layer, x, geometry.axis)
    blobs = _blobs(layer, (outputs, inputs // groups, *geometry.kernel), outputs)
    tops = [
        geometry.batched(each, lambda x: _convolve(layer, geometry, groups, x, blobs))
        for each in (x, *more)
    ]
    # Caffe copies each image out before it writes to it, unless the kernel is a single cell.
    if layer.in_place_top is not None and (tops[0].shape != x.shape or max(geometry.kernel) == 1):
        raise layer.not_in_place("Caffe overwrites what it still has to read")
    return tops


@lowers("NdConvolution", "convolution_param", fork="video-caffe")
def nd_convolution(layer: Layer, x: Value) -> Value:
    layer.reject(("kernel_size", "stride", "pad", "dilation"), "`Convolution`")
    kernel, stride, pads = nd_window(layer, x)
    inputs, outputs, groups = _channels(layer, x, 1)
    layer.check_padding(x, pads)
    blobs = _blobs(layer, (outputs, inputs // groups, *kernel), outputs)
    return ops.Conv(stride, pads, (1,) * len(kernel), groups)(x, *blobs)


def nd_window(layer: Layer, x: Value) -> tuple[Ints, Ints, Pads]:
    """The kernel, stride and pads as video-caffe spells them."""
    kernel, stride, pad = (tuple(layer.param[name].dim) for name in ND_FIELDS)
    stride, pad = stride or (1,) * len(kernel), pad or (0,) * len(kernel)
    is_complete = 0 < len(kernel) == len(stride) == len(pad)
    if not is_complete or min(*kernel, *stride) < 1 or min(pad) < 0:
        predicate = "needs a positive `kernel_shape`, and as many strides and pads or none"
        raise layer.error(predicate, "kernel_shape")
    expect_rank(x.shape, 2 + len(kernel))
    return kernel, stride, tuple((cells, cells) for cells in pad)


# It differs only in its GPU kernel.
renamed = convolution._replace(types=("DepthwiseConvolution",), fork="MobileNet ports")


@lowers("ConvolutionDepthwise", "convolution_param", fork="MobileNet ports")
def convolution_depthwise(layer: Layer, x: Value) -> Value:
    """Lowers ConvolutionDepthwise, which ignores `num_output` and `group`."""
    geometry = _Geometry.of(layer, x)
    channels = pinned(x.shape[geometry.axis], "the number of channels")
    blobs = _blobs(layer, (channels, 1, *geometry.kernel), channels)
    return geometry.batched(x, lambda x: _convolve(layer, geometry, channels, x, blobs))


@lowers("Deconvolution", "convolution_param")
def deconvolution(layer: Layer, x: Value, *more: Value) -> list[Value]:
    reduce(common, (other.shape for other in more), x.shape)
    if layer.param.has("tf_pad"):
        raise layer.error("has `tf_pad`, which only Convolution defines", "tf_pad")
    geometry = _Geometry.of(layer, x)
    inputs, outputs, groups = _channels(layer, x, geometry.axis)
    blobs = _blobs(layer, (inputs, outputs // groups, *geometry.kernel), outputs)
    op = ops.Deconv(geometry.stride, geometry.pads, geometry.dilation, groups)
    return [geometry.batched(each, lambda x: op(x, *blobs)) for each in (x, *more)]


@lowers("Im2col", "convolution_param")
def im2col(layer: Layer, x: Value) -> Value:
    geometry = _Geometry.of(layer, x)
    layer.check_window(math.prod(geometry.kernel))

    def columns(x: Value) -> Value:
        op = ops.Im2col(geometry.kernel, geometry.stride, geometry.fitted(x), geometry.dilation)
        return op(x)

    return geometry.batched(x, columns)
