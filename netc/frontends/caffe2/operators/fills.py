"""Fills. Each float tensor starts as a parameter; roles.py then looks at how it is used."""

from __future__ import annotations

import math

import numpy as np

from netc.frontends.caffe2.operator import Operator, lowers
from netc.ir import Array, DType, Ints, Value, ops
from netc.ir.fillers import Filler
from netc.ir.types import describe
from netc.support import limits

_FLOAT = 1  # of TensorProto.DataType


@lowers("GivenTensorFill", "GivenTensorDoubleFill")
def given_floats(op: Operator) -> Value:
    _expect_floats(op)
    values = np.asarray(op.get("values", "floats"), np.float32)
    return _parameter(op, trained=_shaped(op, values))


@lowers("GivenTensorIntFill", "GivenTensorInt64Fill")
def given_integers(op: Operator) -> Value:
    return op.graph.constant(_shaped(op, np.array(op.get("values", "ints"), np.int64)), DType.INT64)


@lowers("ConstantFill")
def constant(op: Operator) -> Value:
    _expect_floats(op)
    return _parameter(op, Filler(value=op.number("value", 0.0)))


@lowers("XavierFill")
def xavier(op: Operator) -> Value:
    return _parameter(op, Filler("xavier"))


@lowers("MSRAFill")
def msra(op: Operator) -> Value:
    return _parameter(op, Filler("msra", fan="FAN_OUT"))


@lowers("GaussianFill")
def gaussian(op: Operator) -> Value:
    return _parameter(op, Filler("gaussian", mean=op.number("mean", 0), std=op.number("std", 1)))


@lowers("UniformFill")
def uniform(op: Operator) -> Value:
    return _parameter(op, Filler("uniform", low=op.number("min", 0), high=op.number("max", 1)))


def _parameter(op: Operator, filler: Filler | None = None, trained: Array | None = None) -> Value:
    if filler:
        op.ignore("values")  # NetUtil's SetFillToTrain leaves them behind, and Caffe2 skips them
    parameter = ops.Parameter(
        op.origin.layer, 0, ops.Role.WEIGHT, _shape(op), trained, filler=filler or Filler()
    )
    return op.graph.add(parameter).output


def _shape(op: Operator) -> Ints:
    shape = op.integers("shape", (), least=1)
    if len(shape) > limits.RANK or math.prod(shape) > limits.BLOB_ELEMENTS:
        limit = f"{limits.RANK} axes and {limits.BLOB_ELEMENTS:,} values"
        raise op.error(f"has a `shape` over the limit of {limit}", "shape", code="limit")
    return shape


def _shaped(op: Operator, values: Array) -> Array:
    shape = _shape(op)
    if values.size != math.prod(shape):
        predicate = f"has shape {describe(shape)} but {values.size:,} values"
        raise op.error(predicate, "shape", code="damaged")
    return values.reshape(shape)


def _expect_floats(op: Operator) -> None:
    if op.integer("dtype", _FLOAT) != _FLOAT:
        raise op.error("does not fill with floats", "dtype", code="unsupported")
