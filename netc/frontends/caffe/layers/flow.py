"""The layers of FlowNet 2, and of PWC-Net and LiteFlowNet, which build on it."""

from __future__ import annotations

import math
import operator

import numpy as np

from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.registry import lowers
from netc.ir import Array, DType, Ints, Value, ops
from netc.ir.ops import Role
from netc.ir.types import expect_rank, pinned_shape


@lowers("Correlation", "correlation_param", fork="FlowNet 2")
def correlation(layer: Layer, a: Value, b: Value) -> Value:
    param = layer.param
    if param.correlation_type != "MULTIPLY":
        raise layer.error("can only multiply", "correlation_type", code="unsupported")
    if param.kernel_size % 2 == 0 or not param.has("max_displacement"):
        raise layer.error("needs an odd `kernel_size`, and `max_displacement`", "kernel_size")
    stride, spacing = layer.positive("stride_1"), layer.positive("stride_2")
    layer.check_window((2 * (param.max_displacement // spacing) + 1) ** 2)
    expect_rank(a.shape, 4)
    layer.check_padding(a, ((param.pad, param.pad),) * 2)
    op = ops.Correlation(param.kernel_size, stride, param.pad, param.max_displacement, spacing)
    return op(a, b)


@lowers("FlowWarp", "flow_warp_param", fork="FlowNet 2")
def flow_warp(layer: Layer, x: Value, flow: Value) -> Value:
    return ops.Warp("pixel", 0.0 if layer.param.fill_value == "ZERO" else math.nan)(x, flow)


@lowers("Warp", fork="PWC-Net, LiteFlowNet")
def warp(layer: Layer, x: Value, flow: Value) -> Value:
    """Lowers Warp. LiteFlowNet's takes positions, and is known by the `Grid` in its nets."""
    return ops.Warp("fade" if layer.context.net.find("Grid") else "centre")(x, flow)


@lowers("Grid", fork="LiteFlowNet")
def grid(layer: Layer, like: Value) -> Value:
    expect_rank(like.shape, 4)
    batch, _, height, width = like.shape
    spread = ops.Expand((batch, 1, height, width))
    columns, rows = layer.graph.arange(width), layer.graph.arange(height).reshape(height, 1)
    return ops.Concat(1)(spread(columns), spread(rows))


@lowers("Resample", "resample_param", fork="FlowNet 2")
def resample(layer: Layer, x: Value, like: Value | None = None) -> Value:
    """Resizes. As in the fork, each axis starts half a step of the other axis in."""
    if like is None and layer.param.has("factor") and not layer.param.height:
        return _enlarge(layer, x)
    kind, (old, new) = layer.param.type, _sizes(layer, x, like, "height", "width")
    steps = [np.float32(a) / np.float32(b) for a, b in zip(old, new, strict=True)]
    is_smoothed = layer.param.antialias and max(steps) > 1
    for axis, step in enumerate(steps):
        centres = np.arange(new[axis], dtype=np.float32) * step + steps[1 - axis] / 2 - 0.5
        if kind == "NEAREST":
            nearest = np.floor(centres + 0.5).clip(0, old[axis] - 1)
            x = ops.Take(axis + 2)(x, layer.graph.constant(nearest, DType.INT64))
        else:
            width = float(step) if is_smoothed else 1.0
            x = _filtered(layer, x, axis + 2, centres, width, is_cubic=kind == "CUBIC")
    return x


def _enlarge(layer: Layer, x: Value) -> Value:
    """Resample by `factor` alone, which the fork does not read and OpenCV does."""
    if layer.param.type != "NEAREST" or (factor := layer.positive("factor")) < 1:
        predicate = "can have `factor` alone only to enlarge, with `type: NEAREST`"
        raise layer.error(predicate, "factor", code="unsupported", help="give `height` and `width`")
    expect_rank(x.shape, 4)
    if factor % 1 == 0:
        return ops.UpsampleNearest((int(factor),) * 2)(x)
    for axis, old in enumerate(pinned_shape(x.shape[2:], "the size"), 2):
        layer.check_size((new := int(np.float32(old) * np.float32(factor)),), "each row")
        x = ops.Take(axis)(x, layer.graph.constant(np.arange(new) * old // new, DType.INT64))
    return x


@lowers("Accum", "accum_param", fork="FlowNet 2")
def accumulate(layer: Layer, first: Value, *more: Value) -> Value:
    """Resizes the bottoms to one size, with their corners aligned, and joins their channels."""
    param, parts = layer.param, [first, *more]
    for x in parts:
        expect_rank(x.shape, 4)
    if param.have_reference:
        if not more:
            raise layer.error("needs a second bottom as its reference", "have_reference")
        size = parts.pop().shape[2:]
    else:
        sizes = (pinned_shape(x.shape[2:], "the size") for x in parts)
        largest = tuple(map(max, zip(*sizes, strict=True)))
        step: int = param.size_divisible_by
        wanted: Ints = param.top_height, param.top_width
        wanted = tuple(n + -n % step for n in largest) if step else wanted
        size = wanted if all(map(operator.gt, wanted, largest)) else largest
    resized = [x if x.shape[2:] == size else ops.ResizeBilinear(size)(x) for x in parts]
    return ops.Concat(1)(*resized)


@lowers("Downsample", "downsample_param", fork="FlowNet 2")
def downsample(layer: Layer, x: Value, like: Value | None = None) -> Value:
    """Shrinks by a weighted mean that skips NaNs, unless they have over half the rest's weight."""
    old, new = _sizes(layer, x, like, "top_height", "top_width")
    if old == new:
        return x
    if min(*old, *new) < 2:
        raise layer.misfit("needs two pixels or more on each axis, before and after", x)
    is_number = ops.Equal()(x, x)
    sums, shares = ops.Where()(is_number, x, 0), is_number.cast(x.dtype)
    for axis, (before, after) in enumerate(zip(old, new, strict=True), 2):
        step = (before - 1) / (after - 1)
        centres = np.arange(after) * step
        sums, shares = (_filtered(layer, each, axis, centres, step) for each in (sums, shares))
    return ops.Where()(shares < 2 / 3, math.nan, sums / shares)


def _sizes(layer: Layer, x: Value, like: Value | None, *names: str) -> tuple[Ints, Ints]:
    """The height and width before and after."""
    wanted = tuple(map(layer.positive, names)) if like is None else like.shape[2:]
    expect_rank(x.shape, 4)
    expect_rank((x if like is None else like).shape, 4, "the second bottom")
    layer.check_size(wanted, "each channel")
    return pinned_shape(x.shape[2:], "the size"), pinned_shape(wanted, "the new size")


def _filtered(
    layer: Layer, x: Value, axis: int, centres: Array, width: float, *, is_cubic: bool = False
) -> Value:
    """The weighted means around `centres` on `axis`, of the pixels that lie inside the map."""
    if (
        width == 1
        and np.array_equal(centres, range(len(centres)))
        and x.shape[axis] == len(centres)
    ):
        return x
    reach = math.ceil(2 * width if is_cubic else width)
    layer.check_window(2 * reach)
    pixels = np.floor(centres)[:, None] + np.arange(1 - reach, reach + 1)
    distances = abs(pixels - centres[:, None]) / width
    inside = pixels.clip(0, pinned_shape(x.shape[axis:], "the size")[0] - 1)
    weights = _cubic(distances) if is_cubic else np.maximum(1 - distances, 0)
    weights = np.where(inside == pixels, weights, 0)
    totals = weights.sum(1, keepdims=True)
    weights = weights / np.where(totals == 0, 1, totals)

    taps = ops.Take(axis)(x, layer.graph.constant(inside.ravel(), DType.INT64))
    taps = taps.reshape(*x.shape[:axis], *pixels.shape, *x.shape[axis + 1 :])
    return ops.ReduceSum((axis + 1,))(taps * weights.reshape(*pixels.shape, *[1] * (3 - axis)))


def _cubic(d: Array) -> Array:
    """Keys' kernel with a = -0.5."""
    return np.select(
        [d <= 1, d < 2], [np.polyval([1.5, -2.5, 0, 1], d), np.polyval([-0.5, 2.5, -4, 2], d)]
    )


@lowers("DataAugmentation", "augmentation_param", fork="FlowNet 2")
def augmentation(layer: Layer, x: Value) -> Value:
    """Lowers DataAugmentation without its random generators: a crop and a mean."""
    param = layer.param
    expect_rank(x.shape, 4)
    if param.has("crop_height") and param.has("crop_width"):
        old, new = _sizes(layer, x, None, "crop_height", "crop_width")
        for axis, (before, after) in enumerate(zip(old, new, strict=True), 2):
            if after > before:
                raise layer.misfit(f"crops to {new[0]}x{new[1]}", x, "crop_height")
            # Its sampler stops short of the last pixel.
            centres = np.minimum(np.arange(after) + (before - after) / 2, before - 1.05)
            x = _filtered(layer, x, axis, centres, 1.0)
    if param.recompute_mean:
        return x - _learned_mean(layer, x)
    layer.blob_count = 1  # the count of its calls
    if len(param.mean) == 3 and not param.mean_per_pixel:
        return ops.Bias(1)(x, -layer.graph.constant(param.mean))
    return x


def _learned_mean(layer: Layer, x: Value) -> Value:
    """Returns the saved mean.

    The blobs are a count of calls, the mean of each pixel, and that of each channel.
    """
    layer.blob_count = 3
    calls, pixels = layer.saved(0), layer.saved(1)
    if calls is not None and calls.max() < layer.param.recompute_mean:
        predicate = f"has seen {calls.max():g} batches, so every call would still change its mean"
        raise layer.error(predicate, "recompute_mean", code="unsupported")
    if pixels is None or not layer.param.mean_per_pixel:
        return layer.blob(2, (1, x.shape[1], 1, 1), Role.MEAN)
    mean = layer.blob(1, (1, x.shape[1], *(1, 1, *pixels.shape)[-2:]), Role.MEAN)
    if mean.shape[2:] == pinned_shape(x.shape[2:], "with `mean_per_pixel`, the size"):
        return mean
    return ops.ReduceMean((2, 3), keep=True)(mean)
