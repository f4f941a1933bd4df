"""Convolution, pooling, padding and resizing."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps

import numpy as np

from netc.frontends.caffe2.operator import Operator, lowers
from netc.frontends.windows import adjusted_deconvolution, pad_with_own_cells
from netc.ir import Dim, DType, Ints, Shape, ShapeError, Value, ops
from netc.ir.ops.windows import Pads
from netc.ir.types import describe, expect_rank, pinned, pinned_shape

_EXPLICIT, _VALID, _SAME, _CAFFE = range(4)  # the values of `legacy_pad`


def channels_first(least_rank: int) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    """Lets a lowering that is written for NCHW serve `order` NHWC as well."""

    def adapt(lowering: Callable[..., Value]) -> Callable[..., Value]:
        @wraps(lowering)
        def either_order(op: Operator, x: Value, *others: Value) -> Value:
            if x.rank < least_rank:
                raise ShapeError(f"the input needs {least_rank} axes, but is {describe(x.shape)}")
            if not op.is_channels_last:
                return lowering(op, x, *others)
            # A filter has its channels last too.
            operands = (
                v.transpose(0, v.rank - 1, *range(1, v.rank - 1)) if v.rank == x.rank else v
                for v in (x, *others)
            )
            return lowering(op, *operands).transpose(0, *range(2, x.rank), 1)

        return either_order

    return adapt


@lowers("Conv", "Conv1D", "Conv2D", "Conv3D")
@channels_first(least_rank=3)
def convolution(op: Operator, x: Value, weight: Value, bias: Value | None = None) -> Value:
    kernel, groups = _filter(op, x, weight)
    stride, dilation = (_per_axis(op, name, len(kernel), 1) for name in ("stride", "dilation"))
    if _legacy_pad(op) == _CAFFE or (_legacy_pad(op) and set(dilation) != {1}):
        raise op.error("cannot have this `legacy_pad`", "legacy_pad")
    conv = ops.Conv(stride, _pads(op, x.shape, kernel, stride), dilation, groups)
    return conv(x, weight) if bias is None else conv(x, weight, bias)


@lowers("ConvTranspose")
@channels_first(least_rank=4)
def deconvolution(op: Operator, x: Value, weight: Value, bias: Value | None = None) -> Value:
    expect_rank(x.shape, 4)
    _, groups = _filter(op, x, weight)
    if _per_axis(op, "dilation", 2, 1) != (1, 1) or _legacy_pad(op):
        raise op.error("has a dilation or `legacy_pad`, which Caffe2 does not apply here")
    stride, biases = _per_axis(op, "stride", 2, 1), [] if bias is None else [bias]
    extra = _per_axis(op, "adj", 2, 0)
    if any(adj >= step for adj, step in zip(extra, stride, strict=True)):
        raise op.error("needs `adj` below the stride, or Caffe2's result is undefined", "adj")
    pads = _given_pads(op, 2)
    return adjusted_deconvolution(
        x, weight, *biases, stride=stride, pads=pads, extra=extra, groups=groups
    )


@lowers(*(f"{kind}Pool{rank}" for kind in ("Max", "Average") for rank in ("", "1D", "2D", "3D")))
@channels_first(least_rank=3)
def pooling(op: Operator, x: Value) -> Value:
    is_max, rank = op.type.startswith("Max"), x.rank - 2
    counts_pads = op.flag("count_include_pad")
    op.ignore("ceil_mode")  # as Caffe2 does
    stride = _per_axis(op, "stride", rank, 1)
    if set(_per_axis(op, "dilation", rank, 1)) != {1}:
        raise op.error("cannot be dilated")
    if op.flag("global_pooling"):
        op.ignore("kernel", "kernels", "kernel_h", "kernel_w", "legacy_pad")
        if set(stride) != {1} or any(map(any, _given_pads(op, rank))):
            raise op.error("is global, so it takes no stride or pad", "global_pooling")
        return (ops.GlobalMaxPool if is_max else ops.GlobalAvgPool)()(x)

    kernel = _per_axis(op, "kernel", rank)
    pads, ceil = _pads(op, x.shape, kernel, stride), _legacy_pad(op) == _CAFFE
    if any(max(pad) >= size for pad, size in zip(pads, kernel, strict=True)):
        raise op.error("needs its pads to be smaller than the kernel")
    largest = ops.MaxPool(kernel, stride, pads, ceil)
    if ceil:
        _expect_no_empty_window(op, largest, x.shape)
    if is_max:
        return largest(x)
    if counts_pads:  # then the divisor counts the overhang too, which Caffe's never does
        return ops.AvgPool(kernel, stride, largest.floor_pads(x.shape))(x)
    return ops.AvgPool(kernel, stride, pads, ceil, count_pads=not largest.is_padded)(x)


def _expect_no_empty_window(op: Operator, pool: ops.MaxPool, shape: Shape) -> None:
    for extent, size, stride, pad in zip(
        shape[2:], pool.kernel, pool.stride, pool.pads, strict=True
    ):
        if ops.MaxPool((size,), (stride,), (pad,), True).overhang((1, 1, extent))[0] >= size:
            raise op.error("can have an empty last window, which Caffe2 leaves undefined")


@lowers("PadImage")
@channels_first(least_rank=4)
def pad_image(op: Operator, x: Value) -> Value:
    expect_rank(x.shape, 4)
    op.ignore("kernel")
    mode, value = op.choice("mode", "constant", "reflect", "edge"), op.number("value", 0)
    pads = _given_pads(op, 2)
    if mode == "constant":
        return ops.Pad(pads, value)(x)
    return pad_with_own_cells(x, pads, reflects=mode == "reflect")


@lowers("ResizeNearest")
@channels_first(least_rank=4)
def resize_nearest(op: Operator, x: Value) -> Value:
    scales = _scales(op, x)
    if all(scale.is_integer() for scale in scales):
        return ops.UpsampleNearest(tuple(map(int, scales)))(x)
    for axis, scale in enumerate(scales, 2):
        source = x.graph.arange(_scaled(x.shape[axis], scale)) / scale
        x = ops.Take(axis)(x, ops.Min()(source, x.shape[axis] - 1).cast(DType.INT64))
    return x


@lowers("UpsampleBilinear")
def upsample_bilinear(op: Operator, x: Value) -> Value:
    scales = _scales(op, x)
    return ops.ResizeBilinear(tuple(map(_scaled, x.shape[2:], scales)))(x)


def _scales(op: Operator, x: Value) -> list[float]:
    expect_rank(x.shape, 4)
    scales = [op.number(name, 1) for name in ("height_scale", "width_scale")]
    if not all(0 < scale < 2**31 for scale in scales):
        raise op.error("needs its scales to be positive", "height_scale")
    return scales


def _scaled(extent: Dim, scale: float) -> Dim:
    if scale.is_integer():
        return extent * int(scale)
    return int(np.float32(pinned(extent, "a size with a fractional scale")) * np.float32(scale))


def _filter(op: Operator, x: Value, weight: Value) -> tuple[Ints, int]:
    """The kernel and the number of groups."""
    expect_rank(weight.shape, x.rank, "the filter")
    kernel, groups = _per_axis(op, "kernel", x.rank - 2), op.integer("group", 1, least=1)
    rows, _, *cells = pinned_shape(weight.shape, "the shape of the filter")
    if kernel != tuple(cells) or rows % groups:
        raise ShapeError(
            f"a filter of {describe(weight.shape)} does not have the kernel "
            f"{describe(kernel)} and `group` {groups}"
        )
    return kernel, groups


def _per_axis(op: Operator, stem: str, rank: int, default: int | None = None) -> Ints:
    """Reads a setting for each axis: from the list, the single number, or both `_h` and `_w`."""
    least, pair = 0 if default == 0 else 1, (f"{stem}_h", f"{stem}_w")
    if op.has(f"{stem}s"):
        values = op.integers(f"{stem}s", least=least)
    elif not op.has(stem) and all(map(op.has, pair)):
        values = tuple(op.integer(name, least=least) for name in pair)
    else:
        values = (op.integer(stem, default, least),) * (2 if op.has(stem) else rank)
    if len(values) != rank:
        raise op.error(f"needs `{stem}s` to hold a number for each of {rank} axes", f"{stem}s")
    return values


def _given_pads(op: Operator, rank: int) -> Pads:
    sides = ("pad_t", "pad_l", "pad_b", "pad_r")
    if op.has("pads"):
        values = op.integers("pads", least=0)
    elif not op.has("pad") and all(map(op.has, sides)):
        values = tuple(op.integer(side, least=0) for side in sides)
    else:
        values = (op.integer("pad", 0, least=0),) * (4 if op.has("pad") else 2 * rank)
    if len(values) != 2 * rank:
        raise op.error(f"needs `pads` to hold two numbers for each of {rank} axes", "pads")
    return tuple(zip(values[:rank], values[rank:], strict=True))


def _legacy_pad(op: Operator) -> int:
    if (mode := op.integer("legacy_pad", _EXPLICIT, least=0)) > _CAFFE:
        raise op.error("needs `legacy_pad` from 0 to 3", "legacy_pad")
    return mode


def _pads(op: Operator, shape: Shape, kernel: Ints, stride: Ints) -> Pads:
    mode, given = _legacy_pad(op), _given_pads(op, len(kernel))
    if mode == _CAFFE:
        return tuple((before, before) for before, _ in given)
    if mode != _EXPLICIT and any(map(any, given)):
        raise op.error("cannot have both pads and this `legacy_pad`", "legacy_pad")
    return tuple(map(_same_padding, shape[2:], kernel, stride)) if mode == _SAME else given


def _same_padding(extent: Dim, size: int, stride: int) -> tuple[int, int]:
    """Returns SAME padding, whose odd cell goes at the end."""
    total = pinned((extent - 1) // stride * stride + size - extent, "the padding of SAME")
    if total < -1:
        raise ShapeError(f"SAME would crop an extent of {extent}")
    total = max(total, 0)
    return total // 2, total - total // 2
