"""Modules that work element by element, and Linear."""

from __future__ import annotations

from functools import reduce

from netc.formats.t7.objects import Tensor
from netc.frontends.t7.module import Module, lowers
from netc.ir import Op, ShapeError, Value, ops
from netc.ir.ops import Role
from netc.ir.types import common, describe

_PLAIN: dict[str, Op] = {
    "Abs": ops.Abs(),
    "ReLU6": ops.Clip(0.0, 6.0),
    "Sigmoid": ops.Sigmoid(),
    "Sqrt": ops.Power(0.5),
    "Square": ops.Power(2.0),
    "Tanh": ops.Tanh(),
}


@lowers("Abs", "ReLU6", "Sigmoid")
@lowers("Sqrt", "Square", label="Power")
@lowers("Tanh", label="TanH")
def plain(module: Module, x: Value) -> Value:
    return _PLAIN[module.kind](x)


@lowers("Identity", "TotalVariation", label="Identity", is_view=True)
def identity(module: Module, x: Value) -> Value:
    return ops.Identity()(x)


@lowers("Copy", label="Identity")
def copy(module: Module, x: Value) -> Value:
    if isinstance(output := module.table.fields.get("output"), Tensor) and not output.is_float:
        raise module.error("converts to integers, and netc computes in float32", code="unsupported")
    return ops.Identity()(x)


@lowers("ReLU", "Threshold")
def threshold(module: Module, x: Value) -> Value:
    bound, below = module.number("threshold", 0), module.number("val", 0)
    return ops.Where()(x > bound, x, below) if bound or below else ops.ReLU()(x)


@lowers("LeakyReLU")
def leaky_relu(module: Module, x: Value) -> Value:
    return ops.ReLU(module.number("negval"))(x)


@lowers("PReLU", label=lambda module: "ChannelsPReLU" if _has_channels(module) else "ReLU")
def prelu(module: Module, x: Value) -> Value:
    if (count := module.tensor("weight").size) == 1:
        return ops.PReLU()(x, module.parameter("weight", Role.SLOPE, ()))
    slope = module.parameter("weight", Role.SLOPE, (count,))
    if x.rank in (1, 3):  # one item, without a batch
        return ops.PReLU()(x.reshape(1, *x.shape), slope).reshape(*x.shape)
    return ops.PReLU()(x, slope)


def _has_channels(module: Module) -> bool:
    return bool(module.table.fields.get("nOutputPlane"))


@lowers("ELU")
def elu(module: Module, x: Value) -> Value:
    return ops.ELU(module.number("alpha"))(x)


@lowers("HardTanh")
def hard_tanh(module: Module, x: Value) -> Value:
    return ops.Clip(module.number("min_val", -1), module.number("max_val", 1))(x)


@lowers("Power")
def power(module: Module, x: Value) -> Value:
    return ops.Power(module.number("pow"))(x)


@lowers("MulConstant", label="Power")
def multiply_by_constant(module: Module, x: Value) -> Value:
    return ops.Power(scale=module.number("constant_scalar"))(x)


@lowers("AddConstant")
def add_constant(module: Module, x: Value) -> Value:
    return ops.Power(shift=module.number("constant_scalar"))(x)


@lowers("Dropout", "SpatialDropout", label=lambda m: "Identity" if m.flag("v2") else "Power")
def dropout(module: Module, x: Value) -> Value:
    """Lowers dropout. The first version and SpatialDropout scale at inference."""
    if module.flag("stochastic_inference"):
        raise module.error("is random even at inference", code="random-layer")
    if not 0 <= (ratio := module.number("p")) < 1:
        raise module.error("needs `p` to be at least 0 and below 1")
    if module.kind == "Dropout" and module.flag("v2"):
        return ops.Dropout(ratio)(x)
    return ops.Power(scale=1 - ratio)(x)


@lowers("CAddTable", label="torchCAddTable", takes_list=True)
@lowers("CMulTable", takes_list=True)
def combine(module: Module, x: Value, *more: Value) -> Value:
    reduce(common, (other.shape for other in more), x.shape)
    return reduce(ops.Add() if module.kind == "CAddTable" else ops.Mul(), more, x)


@lowers("Linear", label="InnerProduct")
def linear(module: Module, x: Value) -> Value:
    if len(shape := module.tensor("weight").shape) != 2:
        raise module.error(f"has a `weight` of {describe(shape)}", code="weights-mismatch")
    if x.rank > 2:
        raise ShapeError(f"the input must have 1 or 2 axes, but it is {describe(x.shape)}")
    operands = module.parameter("weight", Role.WEIGHT, shape), *module.bias(shape[0])
    rows = x if x.rank == 2 else x.reshape(1, *x.shape)
    return ops.Linear()(rows, *operands).reshape(*x.shape[:-1], shape[0])
