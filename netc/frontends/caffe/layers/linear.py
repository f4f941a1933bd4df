"""Layers that multiply by, add or look up their blobs."""

from __future__ import annotations

from netc.frontends.caffe.forks import BOTTOM_UP_ATTENTION
from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.registry import lowers
from netc.ir import Shape, Value, ops
from netc.ir.dims import product
from netc.ir.ops import Role
from netc.ir.types import pinned


@lowers("InnerProduct", "inner_product_param")
def inner_product(layer: Layer, x: Value) -> Value:
    axis, outputs = layer.axis(x), layer.positive("num_output")
    features = pinned(product(x.shape[axis:]), "the number of input features")
    # `transpose` changes how the blob is stored, not what the layer computes.
    if layer.param.transpose:
        weight = layer.blob(0, (features, outputs), Role.WEIGHT, "weight_filler").transpose(1, 0)
    else:
        weight = layer.blob(0, (outputs, features), Role.WEIGHT, "weight_filler")
    return ops.Linear()(x.reshape(*x.shape[:axis], features), weight, *_bias(layer, 1, (outputs,)))


@lowers("Embed", "embed_param")
def embed(layer: Layer, indices: Value) -> Value:
    outputs = layer.positive("num_output")
    table = layer.blob(0, (layer.positive("input_dim"), outputs), Role.WEIGHT, "weight_filler")
    if layer.context.net.fork == BOTTOM_UP_ATTENTION and indices.shape[-1:] == (1,):
        indices = indices.reshape(*indices.shape[:-1])
    return ops.Embed()(indices, table, *_bias(layer, 1, (outputs,)))


@lowers("Scale", "scale_param", in_place=True)
def scale(layer: Layer, x: Value, factor: Value | None = None) -> Value:
    is_learned = factor is None
    if factor is None:
        factor = layer.blob(0, _operand_shape(layer, x), Role.SCALE, "filler", otherwise=1.0)
    axis = layer.axis(x) if factor.rank else 0
    return ops.Scale(axis)(x, factor, *_bias(layer, int(is_learned), factor.shape))


@lowers("Bias", "bias_param", in_place=True)
def bias(layer: Layer, x: Value, offset: Value | None = None) -> Value:
    if offset is None:
        offset = layer.blob(0, _operand_shape(layer, x), Role.BIAS, "filler")
    return ops.Bias(layer.axis(x) if offset.rank else 0)(x, offset)


@lowers("Parameter", "parameter_param")
def parameter(layer: Layer) -> Value:
    return layer.blob(0, layer.param.shape.dim)


def _bias(layer: Layer, index: int, shape: Shape) -> list[Value]:
    return [layer.blob(index, shape, Role.BIAS, "bias_filler")] if layer.param.bias_term else []


def _operand_shape(layer: Layer, x: Value) -> Shape:
    if (count := layer.param.num_axes) == 0:
        return ()
    axis = layer.axis(x)
    if not -1 <= count <= x.rank - axis:
        raise layer.misfit(f"has `num_axes` {count}", x, "num_axes")
    return x.shape[axis:] if count == -1 else x.shape[axis : axis + count]
