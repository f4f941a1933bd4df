"""Modules that normalise."""

from __future__ import annotations

import math

import numpy as np

from netc.frontends.t7.module import Module, lowers
from netc.frontends.t7.modules.windows import on_images
from netc.ir import ShapeError, Value, ops
from netc.ir.dims import product
from netc.ir.ops import Role
from netc.ir.types import describe, expect_rank
from netc.support import limits


@lowers("BatchNormalization", "SpatialBatchNormalization", label="BatchNorm")
def batch_norm(module: Module, x: Value) -> Value:
    expect_rank(x.shape, 2 if module.kind == "BatchNormalization" else 4)
    channels, eps = module.tensor("running_mean").size, module.number("eps")
    mean = module.parameter("running_mean", Role.MEAN, (channels,))
    if module.table.version < 2 and module.has("running_std"):
        variance, eps = _from_inverse_deviation(module, channels, eps)
    else:
        variance = module.parameter("running_var", Role.VARIANCE, (channels,))
    op = ops.BatchNorm(eps, 1 - module.number("momentum", 0.1))
    return op(x, mean, variance, *_affine(module, channels))


def _from_inverse_deviation(module: Module, channels: int, eps: float) -> tuple[Value, float]:
    """Converts `running_std`, which is 1 / sqrt(variance + eps), to a variance and an eps."""
    inverse = module.array("running_std", (channels,)).astype(np.float64)
    if not (inverse > 0).all():
        raise module.error("has a `running_std` that is not positive", code="damaged")
    sums = inverse**-2
    eps = min(eps, float(sums.min()))
    with np.errstate(over="ignore"):
        return module.derived_parameter(Role.VARIANCE, (sums - eps).astype(np.float32)), eps


def _affine(module: Module, channels: int) -> list[Value]:
    if not module.has("weight"):
        if module.has("bias"):
            raise module.error("has a `bias` but no `weight`")
        return []
    return [module.parameter("weight", Role.SCALE, (channels,)), *module.bias(channels)]


@lowers("InstanceNormalization", label="MVN")
def instance_statistics(module: Module, x: Value) -> Value:
    expect_rank(x.shape, 4)
    return ops.Standardize((2, 3), module.number("eps"))(x)


@lowers("InstanceNormalization", label="BatchNorm")
def instance_affine(module: Module, x: Value) -> Value:
    return ops.Scale(1)(x, *_affine(module, module.tensor("weight").size))


@lowers("SpatialCrossMapLRN", label="LRN")
@on_images
def lrn(module: Module, x: Value) -> Value:
    size = module.integer("size", least=1)
    if size % 2 == 0 or size > limits.WINDOW_CELLS:
        raise module.error(f"needs `size` to be odd and at most {limits.WINDOW_CELLS:,}")
    k = module.number("K" if module.has("K") and not module.has("k") else "k")
    return ops.LRN(size, module.number("alpha"), module.number("beta"), k)(x)


@lowers("SoftMax", "LogSoftMax", "SpatialSoftMax", "SpatialLogSoftMax", label="Softmax")
def softmax(module: Module, x: Value) -> Value:
    if x.rank > 4:
        raise ShapeError(f"the input must have at most 4 axes, but it is {describe(x.shape)}")
    axis = 0 if x.rank % 2 else 1
    op = ops.LogSoftmax(axis) if "Log" in module.kind else ops.Softmax(axis)
    if module.is_cudnn and not module.kind.startswith("Spatial"):  # it spans the whole item
        return op(x.reshape(*x.shape[:axis], product(x.shape[axis:]))).reshape(*x.shape)
    return op(x)


@lowers("Normalize")
def normalize(module: Module, x: Value) -> Value:
    if x.rank > 2:
        raise ShapeError(f"the input must have 1 or 2 axes, but it is {describe(x.shape)}")
    order, eps, last = module.number("p"), module.number("eps"), (x.rank - 1,)
    if order <= 0:
        raise module.error("needs `p` to be positive")
    if order == 2:
        return ops.L2Normalize(last, eps)(x)
    if order == math.inf:
        return x / (ops.ReduceMax(last, keep=True)(ops.Abs()(x)) + eps)
    total = ops.ReduceSum(last, keep=True)(ops.Power(order)(ops.Abs()(x)))
    return x / ops.Power(1 / order, shift=eps)(total)
