"""Small Python layers of published models. Their modules are never imported."""

from __future__ import annotations

from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.param_str import read_param_str
from netc.frontends.caffe.registry import lowers
from netc.ir import ShapeError, Value, ops
from netc.ir.types import describe, expect_rank, expect_shape


@lowers("Python:spatial_dropout.SpatialDropoutLayer", "python_param", in_place=True, fork="ENet")
def spatial_dropout(layer: Layer, x: Value) -> Value:
    """Lowers ENet's spatial dropout, which has its own phase and scales at inference."""
    given = read_param_str(layer, phase=str, p=float)
    if given["phase"] == "TRAIN":
        predicate, advice = "is random even at inference", "write `'phase': 'TEST'`"
        raise layer.error(predicate, "param_str", code="random-layer", help=advice)
    if not 0 <= given["p"] < 1:
        raise layer.error("needs `p` to be at least 0 and below 1", "param_str")
    return ops.Power(scale=1 / (1 - given["p"]))(x)


@lowers("Python:ordinal_decode_layer.OrdinalDecodeLayer", "python_param", fork="DORN")
def ordinal_decode(layer: Layer, x: Value) -> Value:
    """Counts the pairs of channels whose second is the larger. The fork mixes a batch up."""
    expect_rank(x.shape, 4)
    expect_shape(x.shape[:1], (1,), "the batch")
    paired = x.shape[1] // 2 * 2
    larger = x.slice(1, 1, paired, 2) > x.slice(1, 0, paired, 2)
    return ops.ReduceSum((1,), keep=True)(larger.cast(x.dtype))


@lowers("Python:custom_layers.NormalizeLayer", "python_param", in_place=True, fork="deep-retrieval")
def normalize_rows(layer: Layer, x: Value) -> Value:
    if x.rank < 2:
        raise ShapeError(f"the input needs a channel axis, but it is {describe(x.shape)}")
    return x / (ops.Sqrt()(ops.ReduceSum((1,), keep=True)(ops.Power(2.0)(x))) + 1e-8)


@lowers("Python:custom_layers.AggregateLayer", "python_param", fork="deep-retrieval")
def aggregate(layer: Layer, x: Value) -> Value:
    if not x.rank:
        raise ShapeError("the input is a scalar, with no batch axis")
    return ops.ReduceSum((0,), keep=True)(x)
