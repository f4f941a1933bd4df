"""Rules that split a long sum into a sum of short ones, for `expand`.

A runtime that adds n floats into one float32 is off by up to n / 2^25, because in a flat area every
addition rounds the same way. Over a 1080p frame that is several percent.
"""

from __future__ import annotations

import math

import numpy as np

from netc.ir import Dim, DType, Node, Op, Value, ops
from netc.ir.dims import ceil_div, product, substitute, symbols
from netc.ir.types import pinned
from netc.passes.context import Context
from netc.passes.rewriter import Outcome, rewrite

_LONGEST = 4096  # terms
_LONGEST_PRODUCT = 1 << 18  # terms that differ in sign
_LANES = 8  # among which a softmax along the last axis shares its sum
_LARGE_EXTENT = 2048  # what a symbolic size may turn out to be


def is_long(count: Dim) -> bool:
    """Whether a float32 sum of so many terms may drift."""
    return pinned(substitute(count, dict.fromkeys(symbols(count), _LARGE_EXTENT)), "") > _LONGEST


def _drifts(node: Node[Op], context: Context) -> bool:
    return isinstance(node.op, context.target.drifts) and node.output.dtype.is_float


@rewrite(ops.ReduceSum, ops.ReduceMean)
def split_reduction(node: Node[ops.Reduce], context: Context) -> Value | None:
    """Reduces the last of several axes by itself, and a single axis in blocks."""
    (x,), op = node.inputs, node.op
    if not _drifts(node, context) or not is_long(product(x.shape[axis] for axis in op.axes)):
        return None
    reduce, (*others, last) = type(op), sorted(op.axes)
    if others:
        return reduce(tuple(others), op.keep)(reduce((last,), op.keep)(x))
    blocks = _in_blocks(x, last)
    if blocks.type.size == x.type.size or isinstance(op, ops.ReduceSum):
        return op(reduce((last + 1,))(blocks))
    return op(reduce((last + 1,))(blocks)) * _padding_gain(blocks, x, last)


def _padding_gain(blocks: Value, x: Value, axis: int) -> Value:
    """The factor that corrects a mean of `blocks` for the zeros that pad them."""
    padded = x.graph.constant(product(blocks.shape[axis : axis + 2]))
    return (padded / x.shape[axis]).cast(x.dtype)


@rewrite(ops.GlobalAvgPool, ops.Standardize)
def expose_mean(node: Node[Op], context: Context) -> Outcome:
    """Decomposes an op that takes the mean of a large plane, for `split_reduction`."""
    (x,), op = node.inputs, node.op
    return op.decompose(x) if _drifts(node, context) and is_long(product(x.shape[2:])) else None


@rewrite(ops.Softmax, ops.LogSoftmax)
def expose_softmax(node: Node[ops.Softmax | ops.LogSoftmax], context: Context) -> Value | None:
    """Decomposes a long softmax, in float32, since its sum would overflow float16."""
    (x,), op = node.inputs, node.op
    terms = x.shape[op.axis] // _LANES if op.axis == x.rank - 1 else x.shape[op.axis]
    if not _drifts(node, context) or not is_long(terms):
        return None
    return op.decompose(x.cast(DType.FLOAT32)).cast(x.dtype)


@rewrite(ops.AvgPool)
def split_window(node: Node[ops.AvgPool], context: Context) -> Value | None:
    """Averages a large window along one axis after the other."""
    (x,), op = node.inputs, node.op
    if not _drifts(node, context) or math.prod(op.kernel) <= max(_LONGEST, *op.kernel):
        return None
    if op != op.plain:
        return op.decompose(x)
    for axis in reversed(range(len(op.kernel))):
        kernel, stride = (
            tuple(n if i == axis else 1 for i, n in enumerate(each))
            for each in (op.kernel, op.stride)
        )
        x = ops.AvgPool(kernel, stride, op.pads)(x)
    return x


@rewrite(ops.Linear)
def split_product(node: Node[ops.Linear], context: Context) -> Value | None:
    """Splits the features into the groups of a 1x1 convolution, and adds the groups' results."""
    x, weight, *bias = node.inputs
    outputs, features = weight.shape
    if not _drifts(node, context) or not _is_long_product(weight):
        return None
    rows = product(x.shape[:-1])
    blocks = _in_blocks(x.reshape(rows, features), 1)
    _, groups, size = blocks.shape
    filters = _in_blocks(weight, 1).transpose(1, 0, 2).reshape(groups * outputs, size, 1, 1)
    grouped = ops.Conv((1, 1), ((0, 0), (0, 0)), (1, 1), pinned(groups, "the features"))
    sums = grouped(blocks.reshape(rows, groups * size, 1, 1), filters)
    y = ops.ReduceSum((1,))(sums.reshape(rows, groups, outputs)).reshape(*node.output.shape)
    return y + bias[0] if bias else y


def _is_long_product(weight: Value) -> bool:
    """Whether its sums may drift. With weights of one sign they do so as early as a plain sum."""
    features = pinned(weight.shape[1], "the features")
    if features > _LONGEST_PRODUCT:
        return True
    return features > _LONGEST and weight.is_stored and abs(np.sign(weight.array[0]).mean()) == 1


def _in_blocks(x: Value, axis: int) -> Value:
    """Splits `axis` into blocks and their elements. Zeros fill the last, if no size divides it."""
    count = x.shape[axis]
    sizes = range(_LONGEST // 2, _LONGEST // 32, -1)
    size = next((n for n in sizes if isinstance(count, int) and count % n == 0), sizes[0])
    blocks = ceil_div(count, size)
    if (missing := blocks * size - count) != 0:
        x = ops.Pad(((0, missing), *[(0, 0)] * (x.rank - 1 - axis)))(x)
    return x.reshape(*x.shape[:axis], blocks, size, *x.shape[axis + 1 :])


RULES = (split_reduction, expose_mean, expose_softmax, split_window, split_product)
