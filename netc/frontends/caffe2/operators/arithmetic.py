"""Operators that work element by element, and matrix products."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from netc.frontends.caffe2.operator import Operator, lowers
from netc.ir import Op, ShapeError, Value, ops
from netc.ir.dims import product
from netc.ir.ops.activation import aligned
from netc.ir.types import agree, common, describe

_UNARY: dict[str, Op] = {
    "Abs": ops.Abs(),
    "Alias": ops.Identity(),
    "Copy": ops.Identity(),
    "EnsureCPUOutput": ops.Identity(),
    "Exp": ops.Exp(),
    "Floor": ops.Floor(),
    "Log": ops.Log(),
    "Mish": ops.Mish(),
    "Negative": ops.Neg(),
    "Relu": ops.ReLU(),
    "Sigmoid": ops.Sigmoid(),
    "Softplus": ops.Softplus(),
    "Sqr": ops.Power(2.0),
    "Sqrt": ops.Sqrt(),
    "StopGradient": ops.StopGradient(),
    "Swish": ops.Swish(),
    "Tanh": ops.Tanh(),
}
_BINARY: dict[str, Op] = {"Add": ops.Add(), "Sub": ops.Sub(), "Mul": ops.Mul(), "Div": ops.Div()}
_VARIADIC: dict[str, Op] = {"Sum": ops.Add(), "Mean": ops.Add(), "Max": ops.Max(), "Min": ops.Min()}


@lowers(*_UNARY)
def unary(op: Operator, x: Value) -> Value:
    return _UNARY[op.type](x)


@lowers("LeakyRelu")
def leaky_relu(op: Operator, x: Value) -> Value:
    return ops.ReLU(op.number("alpha", 0.01))(x)


@lowers("Elu")
def elu(op: Operator, x: Value) -> Value:
    return ops.ELU(op.number("alpha", 1))(x)


@lowers("Clip")
def clip(op: Operator, x: Value) -> Value:
    return ops.Clip(op.number("min", -math.inf), op.number("max", math.inf))(x)


@lowers("Scale")
def scale(op: Operator, x: Value) -> Value:
    return ops.Power(scale=op.number("scale", 1))(x)


@lowers("Pow")
def power(op: Operator, x: Value) -> Value:
    return ops.Power(op.number("exponent"))(x)


@lowers("Dropout")
def dropout(op: Operator, x: Value) -> Value:
    if not op.flag("is_test"):
        advice = "set `is_test` to 1"
        raise op.error("is random even at inference", "is_test", code="random-layer", help=advice)
    if not 0 <= (ratio := op.number("ratio", 0.5)) < 1:
        raise op.error("needs `ratio` to be at least 0 and below 1", "ratio")
    return ops.Dropout(ratio)(x)


@lowers(*_BINARY)
def binary(op: Operator, a: Value, b: Value) -> Value:
    if not op.flag("broadcast"):
        return _BINARY[op.type](a, b)
    b, axis = _legacy_operand(op, a, b)
    if op.type == "Mul":
        return ops.Scale(axis)(a, b)
    return ops.Bias(axis)(a, b) if op.type == "Add" else _BINARY[op.type](a, aligned(b, a, axis))


def _legacy_operand(op: Operator, a: Value, b: Value) -> tuple[Value, int]:
    """`b` without the ones at either end, and the axis of `a` at which it then starts."""
    axis = op.integer("axis", -1, least=-1)
    axis = a.rank - b.rank if axis == -1 else axis
    varying = [i for i, extent in enumerate(b.shape) if extent != 1]
    if not varying:
        return b.reshape(), 0
    shape, axis = b.shape[varying[0] : varying[-1] + 1], axis + varying[0]
    if axis < 0 or not agree(shape, a.shape[axis : axis + len(shape)]):
        raise ShapeError(f"{describe(b.shape)} does not line up with {describe(a.shape)}")
    return b.reshape(*shape), axis


@lowers(*_VARIADIC)
def variadic(op: Operator, x: Value, *more: Value) -> Value:
    reduce(common, (other.shape for other in more), x.shape)
    y = reduce(_VARIADIC[op.type], more, x)
    return ops.Power(scale=1 / (1 + len(more)))(y) if op.type == "Mean" else y


@lowers("WeightedSum")
def weighted_sum(op: Operator, x: Value, weight: Value, *more: Value) -> Value:
    terms, weights = (x, *more[::2]), (weight, *more[1::2])
    if len(more) % 2 or not all(w.is_stored and w.type.size == 1 for w in weights):
        raise op.error("needs a stored number after each input", code="unsupported")
    return ops.WeightedSum(tuple(float(w.array.item()) for w in weights))(*terms)


@lowers("FC", "FCTransposed")
def fully_connected(op: Operator, x: Value, weight: Value, bias: Value) -> Value:
    axis, cut = op.axis(x), op.axis(weight, name="axis_w")
    weight = weight.reshape(product(weight.shape[:cut]), product(weight.shape[cut:]))
    if op.type == "FCTransposed":
        weight = weight.transpose(1, 0)
    rows = x.reshape(*x.shape[:axis], product(x.shape[axis:]))
    return ops.Linear()(rows, weight, bias.reshape(bias.type.size))


@lowers("MatMul", "BatchMatMul")
def matrix_product(op: Operator, a: Value, b: Value) -> Value:
    op.ignore("broadcast")  # without it, Caffe2 only refuses more
    if min(a.rank, b.rank) < 2 or (op.type == "MatMul" and max(a.rank, b.rank) > 2):
        raise ShapeError(f"{describe(a.shape)} and {describe(b.shape)} are not both matrices")
    a, b = (
        x.transpose(*range(x.rank - 2), x.rank - 1, x.rank - 2) if op.flag(name) else x
        for x, name in ((a, "trans_a"), (b, "trans_b"))
    )
    return ops.MatMul()(a, b)


@lowers("ReduceSum", "ReduceMean", "ReduceMax")
def reduction(op: Operator, x: Value) -> Value:
    axes = {op.counted_from_front(axis, x, "axes") for axis in op.integers("axes", ())}
    if len(axes) < len(op.integers("axes", ())):
        raise op.error("names an axis twice", "axes")
    kind = {"ReduceSum": ops.ReduceSum, "ReduceMean": ops.ReduceMean, "ReduceMax": ops.ReduceMax}
    keep = op.flag("keepdims", default=True)
    return kind[op.type](tuple(sorted(axes or range(x.rank))), keep)(x) if x.rank else x


@lowers("Gather", integer_operands=(1,))
def gather(op: Operator, x: Value, indices: Value) -> Value:
    axis = op.axis(x, 0)
    extent, known = x.shape[axis], indices.array if indices.is_stored else np.zeros(1)
    if known.min() < 0 or (isinstance(extent, int) and known.max() >= extent):
        raise op.error(f"has an index outside {describe(x.shape)}", code="bad-index")
    return ops.Take(axis)(x, indices)
