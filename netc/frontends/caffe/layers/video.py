"""The layers of C3D 1.1, on blobs [N, C, frames, H, W]. Other video forks extend BVLC's."""

from __future__ import annotations

from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.registry import lowers
from netc.ir import Ints, Value, ops
from netc.ir.ops import Role
from netc.ir.types import expect_rank


@lowers("Convolution3D", "convolution3d_param", fork="C3D 1.1")
def convolution_3d(layer: Layer, x: Value) -> Value:
    """Lowers Convolution3D, which ignores `group`."""
    param, outputs, (kernel, stride) = layer.param, layer.positive("num_output"), _window(layer)
    expect_rank(x.shape, 5)
    pads = tuple((cells, cells) for cells in (param.temporal_pad, param.pad, param.pad))
    layer.check_padding(x, pads)
    blobs = [layer.blob(0, (outputs, x.shape[1], *kernel), Role.WEIGHT, "weight_filler")]
    if param.bias_term:
        blobs.append(layer.vector(1, (outputs,), Role.BIAS, "bias_filler"))
    return ops.Conv(stride, pads, (1, 1, 1))(x, *blobs)


@lowers("Pooling3D", "pooling3d_param", fork="C3D 1.1")
def pooling_3d(layer: Layer, x: Value) -> Value:
    """Lowers Pooling3D, which unlike BVLC's keeps a last window that starts in the padding."""
    method, pad, window = layer.param.pool, layer.param.pad, _window(layer)
    if method != "AVE" and (method != "MAX" or pad):
        raise layer.error("needs `pool` to be AVE, or MAX without `pad`", "pool")
    expect_rank(x.shape, 5)
    op = (ops.MaxPool if method == "MAX" else ops.AvgPool)(*window, ((0, 0),) * 3, ceil=True)
    if pad:
        x = ops.Pad(((pad, pad),) * 2)(x)
    layer.check_padding(x, op.floor_pads(x.shape))
    return op(x)


def _window(layer: Layer) -> tuple[Ints, Ints]:
    size, stride = layer.positive("kernel_size"), layer.positive("stride")
    depth, temporal_stride = layer.positive("kernel_depth"), layer.positive("temporal_stride")
    return (depth, size, size), (temporal_stride, stride, stride)
