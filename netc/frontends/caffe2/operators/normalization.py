"""Operators that treat each channel by itself, and Softmax."""

from __future__ import annotations

from netc.frontends.caffe2.operator import Operator, lowers
from netc.frontends.caffe2.operators.windows import channels_first
from netc.ir import Value, ops
from netc.ir.dims import product
from netc.ir.types import expect_shape

_WIDEST_LRN = 4095  # a target without LRN gets one node for each channel of the window


@lowers("SpatialBN")
@channels_first(least_rank=2)
def batch_norm(
    op: Operator, x: Value, scale: Value, bias: Value, mean: Value, variance: Value
) -> Value:
    _expect_channels(x, scale, bias, mean, variance)
    eps, momentum = op.number("epsilon", 1e-5), op.number("momentum", 0.9)
    op.ignore("spatial", "consumed_inputs")  # left by the importer of ONNX
    if op.integer("is_test"):
        return ops.BatchNorm(eps, momentum)(x, mean, variance, scale, bias)
    return ops.Scale(1)(ops.Standardize((0, *range(2, x.rank)), eps)(x), scale, bias)


@lowers("InstanceNorm")
@channels_first(least_rank=3)
def instance_norm(op: Operator, x: Value, scale: Value, bias: Value) -> Value:
    _expect_channels(x, scale, bias)
    standardize = ops.Standardize(tuple(range(2, x.rank)), op.number("epsilon", 1e-5))
    return ops.Scale(1)(standardize(x), scale, bias)


@lowers("AffineChannel")
@channels_first(least_rank=2)
def affine_channel(op: Operator, x: Value, scale: Value, bias: Value) -> Value:
    _expect_channels(x, scale, bias)
    op.ignore("is_learnable")
    return ops.Scale(1)(x, scale, bias)


@lowers("PRelu")
@channels_first(least_rank=2)
def prelu(op: Operator, x: Value, slope: Value) -> Value:
    size = slope.type.size
    return ops.PReLU()(x, slope.reshape() if size == 1 else slope.reshape(size))


@lowers("LRN")
@channels_first(least_rank=4)
def lrn(op: Operator, x: Value) -> Value:
    size = op.integer("size", least=1)
    if size % 2 == 0 or size > _WIDEST_LRN:
        raise op.error(f"needs `size` to be odd and at most {_WIDEST_LRN}", "size")
    return ops.LRN(size, op.number("alpha", 0), op.number("beta", 0), op.number("bias", 1))(x)


@lowers("ChannelShuffle")
@channels_first(least_rank=2)
def channel_shuffle(op: Operator, x: Value) -> Value:
    op.ignore("kernel")  # it once derived from the convolution, which insists on one
    return ops.ChannelShuffle(op.integer("group", 1, least=1))(x)


@lowers("Softmax")
def softmax(op: Operator, x: Value) -> Value:
    """Lowers Softmax, which unlike Caffe's normalises over all axes from `axis` on."""
    axis = op.axis(x)
    if all(extent == 1 for extent in x.shape[axis + 1 :]):
        return ops.Softmax(axis)(x)
    return ops.Softmax(axis)(x.reshape(*x.shape[:axis], product(x.shape[axis:]))).reshape(*x.shape)


def _expect_channels(x: Value, *operands: Value) -> None:
    for operand in operands:
        expect_shape(operand.shape, x.shape[1:2], f"`{operand.name}`")
