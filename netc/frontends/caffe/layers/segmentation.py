"""DeconvNet's unpooling and PSANet's attention."""

from __future__ import annotations

import numpy as np

from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.layers.pooling import pair
from netc.frontends.caffe.registry import lowers
from netc.ir import DType, Ints, Value, ops
from netc.ir.types import expect_rank, expect_shape, pinned_shape


@lowers("Unpooling", "unpooling_param", fork="DeconvNet")
def unpooling(layer: Layer, x: Value, mask: Value | None = None) -> Value:
    """Lowers DeconvNet's Unpooling.

    Without a mask, each value goes to the corner of its window, or at most to the edge.
    """
    if layer.param.unpool != "MAX":
        predicate = (
            "can unpool only by MAX, since the fork's other modes depend on the previous run"
        )
        raise layer.error(predicate, "unpool", code="unsupported")
    if any(pair(layer, "pad", "pad")):
        raise layer.error("cannot have a `pad`", "pad")
    size, stride = pair(layer, "unpool_size", "unpool"), pair(layer, "stride", "stride")
    layer.check_size(size, "each channel")
    expect_rank(x.shape, 4)
    extents = pinned_shape(x.shape[2:], "with a fixed `unpool_size`, the size of the input")
    if mask is not None:
        return ops.MaxUnpool(size)(x, mask)
    x = ops.Pad(((0, 1), (0, 1)))(x)
    for axis, extent in enumerate(extents):
        sources = np.full(size[axis], extent)  # the zeros that were just added
        for i in range(extent):
            sources[min(i * stride[axis], size[axis] - 1)] = i
        x = ops.Take(axis + 2)(x, layer.graph.constant(sources, DType.INT64))
    return x


@lowers("PointwiseSpatialAttention", "pointwise_spatial_attention_param", fork="PSANet")
def spatial_attention(layer: Layer, x: Value, masks: Value) -> Value:
    """Lowers PSANet's attention. `masks` holds a window of weights around each position."""
    param = layer.param
    expect_rank(x.shape, 4)
    batch, channels = x.shape[:2]
    height, width = pinned_shape(x.shape[2:], "the size of the input")
    rows, columns = _window(layer) or (2 * height - 1, 2 * width - 1)
    expect_shape(masks.shape, (batch, rows * columns, height, width), "the map of masks")
    layer.check_size((height * width,) * 2, "the attention")

    # Each window gains a row and a column of zeros, for the positions that it does not reach.
    windows = masks.reshape(batch, rows, columns, height, width).transpose(0, 3, 1, 4, 2)
    windows = ops.Pad(((0, 1), (0, 0), (0, 1)))(windows)
    weights = windows.reshape(batch, height * (rows + 1), width * (columns + 1))
    for axis, extent, size in ((1, height, rows), (2, width, columns)):
        own, other = np.indices((extent, extent))
        cell = np.where(abs(other - own) <= size // 2, other - own + size // 2, size)
        indices = layer.graph.constant((own * (size + 1) + cell).ravel(), DType.INT64)
        weights = ops.Take(axis)(weights, indices)

    # From [own row, other row, own column, other column] to [source, destination].
    order = (0, 2, 4, 1, 3) if param.psa_type == "COLLECT" else (0, 1, 3, 2, 4)
    weights = weights.reshape(batch, height, height, width, width).transpose(*order)
    weights = weights.reshape(batch, height * width, height * width)
    if param.is_softmax:
        weights = ops.Softmax(1)(weights)
    y = ops.MatMul()(x.reshape(batch, channels, height * width), weights).reshape(*x.shape)
    has_factor = param.has("normalization_factor")
    factor = layer.positive("normalization_factor") if has_factor else rows * columns
    return y if factor == 1 else ops.Power(scale=1 / factor)(y)


def _window(layer: Layer) -> Ints:
    names = "attention_mask_height", "attention_mask_width"
    if not any(map(layer.param.has, names)):
        return ()
    for name in names:
        if layer.positive(name) % 2 == 0:
            raise layer.error(f"needs `{name}` to be odd", name)
    return tuple(layer.param[name] for name in names)
