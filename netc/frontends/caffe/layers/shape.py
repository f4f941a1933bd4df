"""Layers that rearrange, select and reduce."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from netc.frontends.caffe.crop import implied_offsets
from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.net import Net
from netc.frontends.caffe.registry import lowers
from netc.frontends.windows import divided, reorganised
from netc.ir import Dim, Op, ShapeError, Value, ops
from netc.ir.dims import differ, falls_short, product, symbols
from netc.ir.ops.rearrange import flipped
from netc.ir.types import PinnedSizeError, expect_rank
from netc.support import limits
from netc.support.diagnostics import counted, listing


@lowers("Split")
def split(layer: Layer, x: Value) -> list[Value]:
    return [x] * len(layer.tops)


@lowers(("Silence", "HDF5Output"))
def silence(layer: Layer, x: Value, *more: Value) -> list[Value]:
    return []


@lowers("Flatten", "flatten_param")
def flatten(layer: Layer, x: Value) -> Value:
    first, last = layer.axis(x), layer.axis(x, "end_axis")
    if last < first:
        raise layer.misfit("has `end_axis` before `axis`", x, "end_axis")
    return x.reshape(*x.shape[:first], product(x.shape[first : last + 1]), *x.shape[last + 1 :])


@lowers("Reshape", "reshape_param")
def reshape(layer: Layer, x: Value) -> Value:
    param, dims = layer.param, layer.param.shape.dim
    start = param.axis if param.axis >= 0 else x.rank + param.axis + 1
    stop = x.rank if param.num_axes == -1 else start + param.num_axes
    if dims.count(-1) > 1 or min(dims, default=0) < -1 or len(dims) > limits.RANK:
        raise layer.error("needs a `shape` of sizes, zeros and at most one -1", "shape")
    if not 0 <= start <= stop <= x.rank:
        raise layer.misfit(f"has `axis` {param.axis} and `num_axes` {param.num_axes}", x, "axis")
    if 0 in dims[x.rank - start :]:
        raise layer.misfit(f"copies an axis with each 0 of {dims}", x, "shape")
    middle: list[Dim] = [dim or x.shape[axis] for axis, dim in enumerate(dims, start)]
    if -1 in dims:
        others = product((*x.shape[:start], *(dim for dim in middle if dim != -1), *x.shape[stop:]))
        middle[dims.index(-1)] = x.type.size // others
    shape = (*x.shape[:start], *middle, *x.shape[stop:])
    if lost := sorted((symbols(x.shape) - symbols(shape)) & layer.context.input_symbols):
        raise PinnedSizeError(f"the shape {dims} holds for only one value of {listing(lost)}")
    return x.reshape(*shape)


@lowers("Permute", "permute_param", fork="SSD")
def permute(layer: Layer, x: Value) -> Value:
    order = layer.param.order
    return x.transpose(*order, *(axis for axis in range(x.rank) if axis not in order))


@lowers("Concat", "concat_param")
def concat(layer: Layer, x: Value, *more: Value) -> Value:
    axis = _axis_or_alias(layer, x, "concat_dim")
    return ops.Concat(axis)(x, *more) if more else x


@lowers("Slice", "slice_param")
def slice_(layer: Layer, x: Value) -> list[Value]:
    points, parts = layer.param.slice_point, max(len(layer.tops), 1)
    if len(points) not in (0, parts - 1):
        predicate = f"has {counted(parts, 'top')}, so it needs {parts - 1} of `slice_point`"
        raise layer.error(predicate, "slice_point")
    if any(start >= stop for start, stop in pairwise([0, *points])):
        raise layer.error("needs each `slice_point` to be larger than the last", "slice_point")
    axis = _axis_or_alias(layer, x, "slice_dim")
    extent = x.shape[axis]
    if not points:
        if differ(extent // parts * parts, extent):
            raise ShapeError(f"an extent of {extent} does not divide into {parts} equal tops")
        points = [extent // parts * i for i in range(1, parts)]
    elif falls_short(extent, points[-1] + 1):
        raise layer.misfit(f"has the `slice_point` {points[-1]} on axis {axis}", x, "slice_point")
    return [x.slice(axis, start, stop) for start, stop in pairwise([0, *points, extent])]


def _axis_or_alias(layer: Layer, x: Value, alias: str) -> int:
    if layer.param.has(alias) and layer.param.has("axis"):
        raise layer.error(f"has both `axis` and `{alias}`", alias)
    return layer.axis(x, alias if layer.param.has(alias) else "axis")


@lowers("Crop", "crop_param")
def crop(layer: Layer, x: Value, like: Value) -> Value:
    expect_rank(like.shape, x.rank, "the second bottom")
    first, offsets = layer.axis(x), layer.param.offset
    if len(offsets) not in (0, 1, x.rank - first):
        raise layer.misfit(f"has {len(offsets)} of `offset` from axis {first}", x, "offset")
    if not layer.message.has("crop_param") and x.shape[2:] != like.shape[2:]:
        offsets = _unwritten_offsets(layer, x, like)
    offsets = offsets if len(offsets) > 1 else (offsets or [0]) * (x.rank - first)
    return _cropped(x, like, offsets)


def _unwritten_offsets(layer: Layer, x: Value, like: Value) -> list[int]:
    """Chooses the offsets of a Crop that gives none.

    BVLC's are 0. The forks of HED and CRF-RNN line the bottoms up, from the same text.
    """
    context = layer.context
    if not any(implied := implied_offsets(x, like)) or context.options.implied_crop:
        return implied
    predicate = f"crops at offset 0 in BVLC Caffe, and at {implied} in the HED and CRF-RNN forks"
    advice = "pass `--implied-crop` for their models, or write `crop_param { offset: 0 }`"
    # Their nets enlarge a map again, and cut it to the size of the image.
    is_image_sized = _is_input(like) or _crops_to_an_input(context.net)
    looks_like_theirs = context.net.find("Deconvolution") and is_image_sized
    if looks_like_theirs and context.parameters.weights:
        raise layer.error(predicate, code="ambiguous-fork", help=advice)
    layer.warn("crop-offset", f"{predicate}; netc follows BVLC", help=advice)
    return []


def _crops_to_an_input(net: Net) -> bool:
    """Whether the net crops to the size of an input, as HED does.

    The last Crop tells whose net it is, even where `--outputs` stops before it.
    """
    inputs = {top for layer in net.layers if not layer.bottom for top in layer.top}
    bare = (layer for layer in net.find("Crop") if not layer.has("crop_param"))
    return any(inputs.intersection(layer.bottom[1:]) for layer in bare)


def _is_input(value: Value) -> bool:
    while value.produced_by(ops.Identity):
        value = value.node.inputs[0]
    return value.produced_by(ops.Input) is not None


@lowers("AutoCrop", fork="RCF")
def auto_crop(layer: Layer, x: Value, like: Value) -> Value:
    expect_rank(x.shape, 4)
    expect_rank(like.shape, 4, "the second bottom")
    if not (offsets := implied_offsets(x, like)):
        raise ShapeError("no cell of the first bottom lies exactly over the corner of the second")
    return _cropped(x, like, offsets)


def _cropped(x: Value, like: Value, offsets: Sequence[int]) -> Value:
    for axis, offset in enumerate(offsets, x.rank - len(offsets)):
        x = x.slice(axis, offset, offset + like.shape[axis])
    return x


@lowers("CropCenter", "crop_center_param", fork="waifu2x")
def crop_center(layer: Layer, x: Value) -> Value:
    if len(margins := layer.param.crop_size) != x.rank:
        raise layer.misfit(f"has {len(margins)} of `crop_size`", x, "crop_size")
    for axis, margin in enumerate(margins):
        if falls_short(x.shape[axis], 2 * margin + 1):
            raise layer.misfit(f"takes {margin} off each end of axis {axis}", x, "crop_size")
        x = x.slice(axis, margin, x.shape[axis] - margin)
    return x


@lowers("Flip", "flip_param", fork="caffe-windows")
def flip(layer: Layer, x: Value) -> Value:
    expect_rank(x.shape, 4)
    if layer.param.flip_height:
        x = flipped(x, 2)
    return flipped(x, 3) if layer.param.flip_width else x


@lowers("Tiling", "tiling_param", fork="VPGNet")
def tiling(layer: Layer, x: Value) -> Value:
    """Pixel shuffle: each run of channels fills a square of one channel."""
    expect_rank(x.shape, 4)
    (batch, channels, height, width), side = x.shape, layer.positive("tile_dim")
    if differ((depth := channels // side**2) * side**2, channels):
        raise layer.misfit(f"needs a multiple of {side**2} channels", x, "tile_dim")
    tiles = x.reshape(batch * depth, side, side, height, width).transpose(0, 3, 1, 4, 2)
    return tiles.reshape(batch, depth, height * side, width * side)


@lowers("Tile", "tile_param")
def tile(layer: Layer, x: Value) -> Value:
    return ops.Tile(layer.axis(x), layer.positive("tiles"))(x)


@lowers("ShuffleChannel", "shuffle_channel_param", fork="ShuffleNet")
def shuffle_channel(layer: Layer, x: Value) -> Value:
    expect_rank(x.shape, 4)
    return ops.ChannelShuffle(layer.positive("group"))(x)


@lowers("Reorg", "reorg_param", fork="YOLO ports")
def reorg(layer: Layer, x: Value) -> Value:
    """Darknet's reorg, or with `reverse` a plain depth-to-space."""
    expect_rank(x.shape, 4)
    (batch, channels, height, width), stride = x.shape, layer.positive("stride")
    if not layer.param.reverse:
        return reorganised(x, stride)
    depth = divided(channels, stride**2, "the number of channels")
    blocks = x.reshape(batch, stride, stride, depth, height, width).transpose(0, 3, 4, 1, 5, 2)
    return blocks.reshape(batch, depth, height * stride, width * stride)


@lowers("BatchReindex")
def batch_reindex(layer: Layer, x: Value, indices: Value) -> Value:
    _expect_batches(x)
    return ops.BatchReindex()(x, indices)


@lowers("Filter")
def filter_(layer: Layer, x: Value, selector: Value, *more: Value) -> tuple[Value, ...]:
    _expect_batches(x, selector, *more)
    return ops.Filter(layer.count()).apply(x, selector, *more)


@lowers("ArgMax", "argmax_param")
def argmax(layer: Layer, x: Value) -> Value:
    _expect_batches(x)
    axis = layer.axis(x) if layer.param.has("axis") else None
    return ops.ArgMax(layer.positive("top_k"), axis, layer.param.out_max_val)(x)


@lowers("Reduction", "reduction_param")
def reduction(layer: Layer, x: Value) -> Value:
    operation, axes = layer.param.operation, tuple(range(layer.axis(x), x.rank))
    each: dict[str, Op] = {"ASUM": ops.Abs(), "SUMSQ": ops.Power(2.0)}
    terms = each[operation](x) if operation in each else x
    y = (ops.ReduceMean if operation == "MEAN" else ops.ReduceSum)(axes)(terms)
    return y if layer.param.coeff == 1 else ops.Power(scale=layer.param.coeff)(y)


def _expect_batches(*bottoms: Value) -> None:
    if not all(x.rank for x in bottoms):
        raise ShapeError("an input is a scalar, with no batch axis")
