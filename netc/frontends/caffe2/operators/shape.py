"""Operators that rearrange and select."""

from __future__ import annotations

from itertools import accumulate, pairwise

from netc.frontends.caffe2.operator import Operator, lowers
from netc.ir import Dim, Ints, ShapeError, Value, ops
from netc.ir.dims import differ, product
from netc.ir.types import broadcast, describe


@lowers("Reshape", integer_operands=(1,))
def reshape(op: Operator, x: Value, shape: Value | None = None) -> Value:
    dims = op.integers("shape") if shape is None else _stored_integers(op, shape)
    if dims.count(-1) > 1 or min(dims, default=0) < -1 or 0 in dims[x.rank :]:
        raise op.error(f"cannot apply the shape {list(dims)} to {describe(x.shape)}", "shape")
    extents: list[Dim] = [dim or x.shape[axis] for axis, dim in enumerate(dims)]
    if -1 in dims:
        extents[dims.index(-1)] = x.type.size // product(n for n in extents if n != -1)
    return x.reshape(*extents)


@lowers("Flatten")
def flatten(op: Operator, x: Value) -> Value:
    if (axis := op.integer("axis", 1, least=0)) > x.rank:
        raise op.error(f"has `axis` {axis}, but its input is {describe(x.shape)}", "axis")
    return x.reshape(product(x.shape[:axis]), product(x.shape[axis:]))


@lowers("Squeeze")
def squeeze(op: Operator, x: Value) -> Value:
    axes = op.integers("dims", least=0)
    if any(axis >= x.rank or differ(x.shape[axis], 1) for axis in axes):
        raise op.error(f"cannot remove the axes {list(axes)} of {describe(x.shape)}", "dims")
    return x.reshape(*(extent for axis, extent in enumerate(x.shape) if axis not in axes))


@lowers("ExpandDims")
def expand_dims(op: Operator, x: Value) -> Value:
    axes, extents = set(op.integers("dims", least=0)), iter(x.shape)
    if max(axes, default=0) >= (rank := x.rank + len(axes)):
        raise op.error(f"cannot add the axes {sorted(axes)} to {describe(x.shape)}", "dims")
    return x.reshape(*(1 if axis in axes else next(extents) for axis in range(rank)))


@lowers("Transpose")
def transpose(op: Operator, x: Value) -> Value:
    return x.transpose(*(op.integers("axes", ()) or reversed(range(x.rank))))


@lowers("NCHW2NHWC")
def to_channels_last(op: Operator, x: Value) -> Value:
    return x.transpose(0, *range(2, x.rank), 1)


@lowers("NHWC2NCHW")
def to_channels_first(op: Operator, x: Value) -> Value:
    return x.transpose(0, x.rank - 1, *range(1, x.rank - 1))


@lowers("Concat", "DepthConcat")
def concat(op: Operator, x: Value, *more: Value) -> Value:
    parts = [x, *more]
    if op.has("axis") and op.flag("add_axis"):
        at = op.integer("axis") % (x.rank + 1)
        parts = [part.reshape(*part.shape[:at], 1, *part.shape[at:]) for part in parts]
    axis = _axis_or_order(op, parts[0])
    return ops.Concat(axis)(*parts) if more else parts[0]


@lowers("Split", "DepthSplit", integer_operands=(1,))
def split(op: Operator, x: Value, lengths: Value | None = None) -> list[Value]:
    axis, count = _axis_or_order(op, x), len(op.message.output)
    given = op.integers("split", (), 1) if lengths is None else _stored_integers(op, lengths)
    sizes: list[Dim] = [*given] or [x.shape[axis] // count] * count
    ends: list[Dim] = [0, *accumulate(sizes)]
    if len(sizes) != count or differ(ends[-1], x.shape[axis]):
        raise ShapeError(f"an extent of {x.shape[axis]} does not split into {count} of {sizes}")
    return [x.slice(axis, start, stop) for start, stop in pairwise(ends)]


@lowers("Slice", integer_operands=(1, 2))
def slice_(op: Operator, x: Value, starts: Value | None = None, ends: Value | None = None) -> Value:
    firsts, lasts = (
        op.integers(name) if given is None else _stored_integers(op, given)
        for name, given in (("starts", starts), ("ends", ends))
    )
    if not len(firsts) == len(lasts) <= x.rank:
        raise op.error(f"needs `starts` and `ends` for the axes of {describe(x.shape)}", "starts")
    for axis, bounds in enumerate(zip(firsts, lasts, strict=True)):
        extent = x.shape[axis]
        start, stop = (extent + 1 + n if n < 0 else n for n in bounds)
        if isinstance(extent, int) and isinstance(stop, int):
            stop = min(stop, extent)
        x = x.slice(axis, start, stop)
    return x


@lowers("Tile")
def tile(op: Operator, x: Value) -> Value:
    return ops.Tile(op.axis(x, 0), op.integer("tiles", 1, least=1))(x)


@lowers("Expand", integer_operands=(1,))
def expand(op: Operator, x: Value, shape: Value) -> Value:
    if min(extents := _stored_integers(op, shape), default=1) < 1:
        raise op.error(f"cannot expand to the shape {list(extents)}")
    return ops.Expand(broadcast(x.shape, extents))(x)


def _axis_or_order(op: Operator, x: Value) -> int:
    if op.has("axis") and op.has("order"):
        raise op.error("has both `axis` and `order`", "order")
    return op.axis(x, 3 if op.is_channels_last else 1)


def _stored_integers(op: Operator, operand: Value) -> Ints:
    if not operand.is_stored or operand.rank != 1:
        predicate = f"needs `{operand.name}` to be a list that the init net fills"
        raise op.error(predicate, code="unsupported")
    return tuple(operand.array.tolist())
