"""Folds BatchNorm, Scale, Bias and linear Power into the layer before them, or into each other."""

from __future__ import annotations

import numpy as np

from netc.ir import Array, Graph, Node, Op, Value, ops
from netc.passes.context import Context
from netc.passes.rewriter import Declined, apply, rewrite
from netc.passes.simplify.affine import AFFINE_OPS, Affine


def run(graph: Graph, context: Context) -> bool:
    return apply(graph, context, fold_into_weights, compose, simplify_batch_norm)


@rewrite(*AFFINE_OPS)
def fold_into_weights(node: Node[Op], context: Context) -> Value | Declined | None:
    """k * conv(x, w, b) + c = conv(x, k * w, k * b + c), for Conv, Deconv and Linear."""
    y, layer = node.inputs[0], node.inputs[0].node
    if not isinstance(layer.op, ops.Convolution | ops.Linear) or not (affine := Affine.of(node)):
        return None
    if not y.is_private_to(node):
        return Declined(f"`{y.name}` is also needed as it is")
    x, weight, *bias = layer.inputs
    if not all(value.is_constant for value in (weight, *bias)):
        return Declined(f"the weights of `{layer.origin.layer}` are not constant")
    axis = y.rank - 1 if isinstance(layer.op, ops.Linear) else 1
    if not isinstance(filters := y.shape[axis], int) or not (maps := affine.along(axis, filters)):
        return Declined("it does not act on whole filters")

    gain, offset = maps
    if bias:
        offset = offset + gain * bias[0].array
    scaled = weight if (gain == 1).all() else _scale_filters(layer.op, weight.array, gain)
    return layer.op(x, scaled, *([offset] if bias or offset.any() else []))


def _scale_filters(op: Op, weight: Array, gain: Array) -> Array:
    # A deconvolution's weight is [groups * inputs of one, filters of one, ...].
    groups = op.groups if isinstance(op, ops.Deconv) else 1
    inputs = len(weight) // groups if isinstance(op, ops.Deconv) else 1
    filters = weight.reshape(groups, inputs, len(gain) // groups, -1)
    scaled: Array = filters * gain.astype(np.float32).reshape(groups, 1, -1, 1)
    return scaled.reshape(weight.shape)


@rewrite(*AFFINE_OPS)
def compose(node: Node[Op], context: Context) -> Value | Declined | None:
    """k * (j * x + b) + c = (k * j) * x + (k * b + c)."""
    y = node.inputs[0]
    if not (inner := Affine.of(y.node)) or not (outer := Affine.of(node)):
        return None
    if not y.is_private_to(node):
        return Declined(f"`{y.name}` is also needed as it is")
    both = inner.then(outer)
    return both(y.node.inputs[0]) if both else Declined("the two act on different axes")


@rewrite(ops.BatchNorm)
def simplify_batch_norm(node: Node[ops.BatchNorm], context: Context) -> Value | None:
    """(x - mean) / deviation = x * (1 / deviation) - mean / deviation."""
    affine = Affine.of(node)
    return affine(node.inputs[0]) if affine else None
