"""Arithmetic and shapes, put together from the layers that Caffe has."""

from __future__ import annotations

from itertools import groupby, pairwise

from netc.ir import Ints, Op, Shape, Value, ops
from netc.ir.ops.windows import Pads
from netc.ir.types import pinned_shape
from netc.targets.caffe.builder import Builder, Operand, Top, spells


def sizes(shape: Shape) -> Ints:
    return pinned_shape(shape, "a size")


def _is_number(x: Value) -> bool:
    return x.is_constant and x.type.size == 1


def _by_number(op: Op, x: Value, number: Value) -> bool:
    return _is_number(number) and number.rank <= x.rank


@spells(ops.Add, "Power", _by_number)
@spells(ops.Mul, "Power", _by_number)
@spells(ops.Pow, "Power", _by_number)
def _with_number(net: Builder, op: Op, x: Value, number: Value) -> Top:
    field = {"Add": "shift", "Mul": "scale", "Pow": "power"}[op.kind]
    return net("Power", x, **{field: number.array.item()})


@spells(ops.Neg, "Power")
def _negative(net: Builder, op: Op, x: Operand) -> Top:
    return net("Power", x, scale=-1.0)


@spells(ops.Sqrt, "Power")
def _root(net: Builder, op: Op, x: Value) -> Top:
    return net("Power", x, power=0.5)


@spells(ops.Add, "Eltwise")
@spells(ops.Mul, "Eltwise")
@spells(ops.Max, "Eltwise")
def _eltwise(net: Builder, op: Op, a: Value, b: Value) -> Top:
    operation = {"Add": "SUM", "Mul": "PROD", "Max": "MAX"}[op.kind]
    return net("Eltwise", *_alike(net, a, b), operation=operation)


@spells(ops.WeightedSum, "Eltwise", lambda op, *terms: len(terms) > 1)
def _weighted_sum(net: Builder, op: ops.WeightedSum, *terms: Value) -> Top:
    return net("Eltwise", *terms, operation="SUM", coeff=op.coefficients)


@spells(ops.Sub, "Eltwise")
def _difference(net: Builder, op: Op, a: Value, b: Value) -> Top:
    return net("Eltwise", *_alike(net, a, b), operation="SUM", coeff=(1, -1))


@spells(ops.Div, "Eltwise")
def _quotient(net: Builder, op: Op, a: Value, b: Value) -> Top:
    dividend, divisor = _alike(net, a, b)
    return net("Eltwise", dividend, net("Power", divisor, power=-1.0), operation="PROD")


@spells(ops.Min, "Eltwise")
def _minimum(net: Builder, op: Op, a: Value, b: Value) -> Top:
    negated = [_negative(net, op, x) for x in _alike(net, a, b)]
    return _negative(net, op, net("Eltwise", *negated, operation="MAX"))


def _alike(net: Builder, a: Value, b: Value) -> list[Operand]:
    """Eltwise does not broadcast. Power with a scale of 0 fills a blob of any size."""
    shape = net.node.output.shape
    if _is_number(b) and a.shape == shape:
        return [a, net("Power", a, scale=0.0, shift=b.array.item())]
    return [x if x.shape == shape else _expand(net, ops.Expand(shape), x) for x in (a, b)]


@spells(ops.Expand, "Tile")
def _expand(net: Builder, op: ops.Expand, x: Value) -> Top:
    if _is_number(x):
        return net.filled(op.shape, x.array.item())
    start = (1,) * (len(op.shape) - x.rank) + x.shape
    y = net("Reshape", x, shape={"dim": start})
    for axis, (extent, wanted) in enumerate(zip(start, op.shape, strict=True)):
        if extent != wanted:
            y = net("Tile", y, axis=axis, tiles=wanted)
    return y


def _reduces_tail(op: ops.Reduce, x: Value) -> bool:
    return op.axes == tuple(range(op.axes[0], x.rank))


@spells(ops.ReduceSum, "Reduction", _reduces_tail)
@spells(ops.ReduceMean, "Reduction", _reduces_tail)
def _reduction(net: Builder, op: ops.Reduce, x: Value) -> Top:
    y = net("Reduction", x, operation=op.kind.removeprefix("Reduce").upper(), axis=op.axes[0])
    return net("Reshape", y, axis=-1, shape={"dim": [1] * len(op.axes)}) if op.keep else y


@spells(
    ops.Reshape,
    "Flatten",
    lambda op, x: len(op.shape) == 2 and op.shape[:1] == x.shape[:1] and x.rank > 1,
)
def _flatten(net: Builder, op: ops.Reshape, x: Value) -> Top:
    return net("Flatten", x)


@spells(ops.Reshape, "Reshape", lambda op, x: not op.symbols)
def _reshape(net: Builder, op: ops.Reshape, x: Value) -> Top:
    """The batch is copied, so that any size runs."""
    keeps_batch = x.rank > 0 and op.shape[:1] == x.shape[:1]
    return net("Reshape", x, shape={"dim": (0, *op.shape[1:]) if keeps_batch else op.shape})


@spells(ops.Slice, "Slice", lambda op, x: op.step == 1 and isinstance(x.shape[op.axis], int))
def _slice(net: Builder, op: ops.Slice, x: Value) -> Top:
    """The slices that one source layer takes of a blob are again the tops of one layer."""
    start, stop, extent = sizes((op.start, op.stop, x.shape[op.axis]))
    if (x, op.axis, start, stop) not in net.slices:
        siblings = (user.op for user in x.users if user.origin == net.node.origin)
        alike = (each for each in siblings if isinstance(each, ops.Slice) and each.axis == op.axis)
        bounds = (n for each in alike for n in sizes((each.start, each.stop)))
        cuts = sorted({0, extent, *(n for n in bounds if not start < n < stop)})
        tops = net.several(len(cuts) - 1, "Slice", x, axis=op.axis, slice_point=cuts[1:-1])
        for top, (first, last) in zip(tops, pairwise(cuts), strict=True):
            net.slices[x, op.axis, first, last] = top
    return net.slices.pop((x, op.axis, start, stop))


def cut(net: Builder, x: Top, axis: int, start: int, stop: int, extent: int) -> Top:
    cuts = sorted({0, start, stop, extent})
    if len(cuts) == 2:
        return x
    tops = net.several(len(cuts) - 1, "Slice", x, axis=axis, slice_point=cuts[1:-1])
    return tops[cuts.index(start)]


def _takes_fixed_list(op: ops.Take, x: Value, indices: Value) -> bool:
    return indices.is_constant and indices.rank == 1 and isinstance(x.shape[op.axis], int)


@spells(ops.Take, "Concat", _takes_fixed_list)
def _take(net: Builder, op: ops.Take, x: Value, indices: Value) -> Top:
    """Each run of consecutive indices is one slice."""
    (extent,), parts = sizes((x.shape[op.axis],)), []
    for _, pairs in groupby(enumerate(indices.array.tolist()), lambda pair: pair[1] - pair[0]):
        run = [index for _, index in pairs]
        parts.append(cut(net, net.top(x), op.axis, run[0], run[-1] + 1, extent))
    return net("Concat", *parts, axis=op.axis) if len(parts) > 1 else net("Split", *parts)


@spells(ops.Pad, "Concat", lambda op, x: all(isinstance(n, int) for n in x.shape))
def _pad(net: Builder, op: ops.Pad, x: Value) -> Top:
    y = padded(net, x, tuple((a, b) for a, b in map(sizes, op.pads)), op.value)
    return y if isinstance(y, Top) else net("Split", y)


def padded(net: Builder, x: Value, pads: Pads, value: float) -> Operand:
    y: Operand = x
    type = x.type
    for axis, pad in enumerate(pads, x.rank - len(pads)):
        if any(pad):
            before, after = (
                [net.filled(type.resized(axis, n).shape, value)] if n else [] for n in pad
            )
            y = net("Concat", *before, y, *after, axis=axis)
            type = type.resized(axis, type.shape[axis] + sum(pad))
    return y
