"""Layers that work element by element."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.registry import lowers
from netc.ir import Op, ShapeError, Value, ops
from netc.ir.ops import Role
from netc.ir.types import common, describe, expect_rank, expect_shape


@lowers("ReLU", "relu_param", in_place=True)
def relu(layer: Layer, x: Value) -> Value:
    return ops.ReLU(layer.param.negative_slope)(x)


@lowers("ReLU6", "relu6_param", in_place=True, fork="MobileNet ports")
def relu6(layer: Layer, x: Value) -> Value:
    if slope := layer.param.negative_slope:
        return ops.Clip(high=6.0)(ops.ReLU(slope)(x))
    return ops.Clip(0.0, 6.0)(x)


@lowers("PReLU", "prelu_param", in_place=True)
def prelu(layer: Layer, x: Value) -> Value:
    if x.rank < 2:
        raise ShapeError(f"the input needs a channel axis, but it is {describe(x.shape)}")
    shape = () if layer.param.channel_shared else x.shape[1:2]
    return ops.PReLU()(x, layer.vector(0, shape, Role.SLOPE, "filler", otherwise=0.25))


@lowers("ELU", "elu_param", in_place=True)
def elu(layer: Layer, x: Value) -> Value:
    return _scaled(ops.ELU(layer.param.alpha)(x), layer.param["lambda"])


@lowers("Sigmoid", "sigmoid_param", in_place=True)
def sigmoid(layer: Layer, x: Value) -> Value:
    return ops.Sigmoid()(x)


@lowers("TanH", "tanh_param", in_place=True)
def tanh(layer: Layer, x: Value) -> Value:
    return ops.Tanh()(x)


@lowers("AbsVal")
def absolute(layer: Layer, x: Value) -> Value:
    return ops.Abs()(x)


@lowers("BNLL", in_place=True)
def bnll(layer: Layer, x: Value) -> Value:
    return ops.Softplus()(x)


@lowers("Swish", "swish_param", in_place=True)
def swish(layer: Layer, x: Value) -> Value:
    return ops.Swish(layer.param.beta)(x)


@lowers("Mish", "mish_param", in_place=True, fork="YOLO ports")
def mish(layer: Layer, x: Value) -> Value:
    return ops.Mish()(x)


@lowers("Clip", "clip_param", in_place=True)
def clip(layer: Layer, x: Value) -> Value:
    param = layer.param
    if not (param.has("min") and param.has("max") and param.min <= param.max):
        raise layer.error("needs a `min` that is not above its `max`", "min")
    return ops.Clip(param.min, param.max)(x)


@lowers("Threshold", "threshold_param", in_place=True)
def threshold(layer: Layer, x: Value) -> Value:
    return ops.Threshold(layer.param.threshold)(x)


@lowers("Power", "power_param", in_place=True)
def power(layer: Layer, x: Value) -> Value:
    return ops.Power(layer.param.power, layer.param.scale, layer.param.shift)(x)


@lowers("Exp", "exp_param", in_place=True)
def exp(layer: Layer, x: Value) -> Value:
    return _exp(layer, x)


def _exp(layer: Layer, x: Value) -> Value:
    log_base = _log_base(layer)
    return ops.Exp()(_scaled(x, layer.param.scale * log_base, layer.param.shift * log_base))


@lowers("ExpMax", "expmax_param", in_place=True, fork="LiteFlowNet")
def exp_max(layer: Layer, x: Value) -> Value:
    """Lowers ExpMax for one image. The fork's maximum is wrong for the others of a batch."""
    expect_rank(x.shape, 4)
    expect_shape(x.shape[:1], (1,), "the batch")
    return _exp(layer, x - ops.ReduceMax((1,), keep=True)(x))


@lowers("NegSquare", in_place=True, fork="LiteFlowNet")
def negative_square(layer: Layer, x: Value) -> Value:
    return -(x * x)


@lowers("Log", "log_param", in_place=True)
def log(layer: Layer, x: Value) -> Value:
    if (log_base := _log_base(layer)) == 0:
        raise layer.error("cannot take logarithms to the `base` 1", "base")
    return _scaled(ops.Log()(_scaled(x, layer.param.scale, layer.param.shift)), 1 / log_base)


@lowers("Dropout", "dropout_param", in_place=True)
def dropout(layer: Layer, x: Value) -> Value:
    param, ratio = layer.param, layer.param.dropout_ratio
    if not 0 <= ratio < 1:
        raise layer.error("needs `dropout_ratio` to be at least 0 and below 1", "dropout_ratio")
    if layer.context.options.phase == "TRAIN" and layer.is_training:
        predicate = "is random in Caffe's TRAIN phase, but here only in a model that is trained"
        layer.warn("random-layer", predicate)
    elif layer.is_training or param.sample_weights_test:
        advice = "remove `phase: TRAIN` or `sample_weights_test`"
        predicate = "is random even at inference"
        raise layer.error(predicate, "sample_weights_test", code="random-layer", help=advice)
    # Faster R-CNN's ZF nets scale at inference, not in training.
    return _scaled(ops.Dropout(ratio)(x), 1 if param.scale_train else 1 - ratio)


@lowers("Eltwise", "eltwise_param", in_place=True)
def eltwise(layer: Layer, first: Value, *more: Value) -> Value:
    """Lowers Eltwise. FlowNet gives it one bottom, to multiply by a number."""
    operation, coefficients, bottoms = layer.param.operation, layer.param.coeff, (first, *more)
    if not more and (operation != "SUM" or len(coefficients) != 1):
        raise layer.error("takes 2 bottoms or more, but has 1", code="wrong-arity")
    if operation != "PROD" and layer.in_place_top == 0:
        raise layer.not_in_place("Caffe zeroes the top first, which would erase the first bottom")
    if coefficients and (operation == "PROD" or len(coefficients) != len(bottoms)):
        raise layer.error("takes one `coeff` for each bottom, and only for a sum", "coeff")
    if not more:
        return _scaled(first, coefficients[0])
    reduce(common, (x.shape for x in bottoms))
    if operation == "SUM" and any(c != 1 for c in coefficients):
        return ops.WeightedSum(tuple(coefficients))(*bottoms)
    combine: dict[str, Op] = {"SUM": ops.Add(), "PROD": ops.Mul(), "MAX": ops.Max()}
    return reduce(combine[operation], bottoms)


@lowers("Axpy", fork="SENet")
def axpy(layer: Layer, gain: Value, x: Value, y: Value) -> Value:
    expect_rank(common(x.shape, y.shape), 4)
    return ops.Scale(0)(x, gain.reshape(*x.shape[:2])) + y


def _scaled(x: Value, scale: float, shift: float = 0.0) -> Value:
    return x if (scale, shift) == (1, 0) else ops.Power(1.0, scale, shift)(x)


def _log_base(layer: Layer) -> float:
    base = layer.param.base
    if base != -1 and not 0 < base < math.inf:
        raise layer.error("needs `base` to be positive, or -1 for e", "base")
    return 1.0 if base == -1 else math.log(base)


@lowers("FixedNeuron", "fixed_param", in_place=True, fork="Xilinx")
def fixed_neuron(layer: Layer, x: Value) -> Value:
    """Rounds to fixed point. Its one blob is the number of bits after the point."""
    saved = layer.trained(0, (1,))
    if not layer.param.enable:
        return x
    if layer.is_training:
        predicate = "is in the TRAIN phase, where it moves its point with each batch"
        advice = "delete `phase: TRAIN`, to use the point that was saved"
        raise layer.error(predicate, code="unsupported", help=advice)
    # A blob that was always zero is saved with 32767 bits, which float32 cannot hold.
    point = 0 if saved is None else int(np.floor(np.nan_to_num(saved[0])).clip(-100, 100))
    steps = ops.Power(scale=2.0**point)(x)
    whole = ops.Floor()(steps)
    if layer.param.follow_data_layer:  # towards zero, and without bounds
        whole = ops.Where()(steps < 0, -ops.Floor()(-steps), whole)
    else:  # a half goes up
        bound = 2.0 ** (min(layer.positive("bit_width"), 64) - 1)
        whole = ops.Clip(-bound, bound - 1)(ops.Where()(steps - whole < 0.5, whole, whole + 1))
    return ops.Power(scale=2.0**-point)(whole)
