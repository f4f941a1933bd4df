"""Arithmetic, shapes and selection: what every other op can be taken apart into."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from netc.ir import Dim, DType, Op, Shape, Value, ops
from netc.ir.dims import symbols
from netc.ir.types import FLT_MAX, broadcast, pinned_shape
from netc.targets.caffe2.builder import Builder, Operand, spells
from netc.targets.caffe2.layers import INT32, padding

_DATA_TYPES = {DType.FLOAT32: 1, DType.BOOL: 5, DType.INT64: 10}


def _plain(
    kind: type[Op],
    type: str,
    in_place: tuple[int, ...] = (),
    fits: Callable[..., bool] = lambda *_: True,
    **fields: str,
) -> None:
    """An operator with the op's own operands. Each argument is the float field given here."""

    @spells(kind, type, fits, in_place)
    def write(net: Builder, op: Op, *operands: Value) -> str:
        return net(type, *operands, **{k: float(getattr(op, v)) for k, v in fields.items()})


def _are_alike(op: Op, a: Value, b: Value) -> bool:
    return a.type == b.type and a.dtype.is_float


_plain(ops.Identity, "Copy")
_plain(ops.StopGradient, "StopGradient")
_plain(ops.ReLU, "Relu", (0,), lambda op, x: not op.slope)
_plain(ops.ReLU, "LeakyRelu", (0,), alpha="slope")
_plain(ops.ELU, "Elu", (0,), alpha="alpha")
_plain(ops.Sigmoid, "Sigmoid", (0,))
_plain(ops.Tanh, "Tanh", (0,))
_plain(ops.Exp, "Exp", (0,))
_plain(ops.Log, "Log", (0,))
_plain(ops.Power, "Scale", (0,), lambda op, x: (op.power, op.shift) == (1, 0), scale="scale")
_plain(ops.Power, "Sqr", (0,), lambda op, x: op == ops.Power(2.0))
_plain(ops.Sqrt, "Sqrt")
_plain(ops.Abs, "Abs")
_plain(ops.Floor, "Floor")
_plain(ops.Neg, "Negative")
_plain(ops.Mul, "Mul", (0, 1))
_plain(ops.Div, "Div", (0,))
_plain(ops.Sub, "Sub")
_plain(ops.Add, "Sum", (0,), _are_alike)
_plain(ops.Add, "Add", (0, 1))
_plain(ops.Greater, "GT")
_plain(ops.Equal, "EQ")
_plain(ops.And, "And")
_plain(ops.Or, "Or")
_plain(ops.Not, "Not")


def _is_number(x: Value) -> bool:
    return x.is_constant and not x.rank and x.dtype.is_float


@spells(ops.Clip, "Clip", in_place=(0,))
def _clip(net: Builder, op: ops.Clip, x: Value) -> str:
    low, high = (float(bound) if math.isfinite(bound) else None for bound in (op.low, op.high))
    return net("Clip", x, min=low, max=high)


@spells(ops.Max, "Clip", lambda op, x, bound: _is_number(bound), (0,))
@spells(ops.Min, "Clip", lambda op, x, bound: _is_number(bound), (0,))
def _bound(net: Builder, op: ops.Max | ops.Min, x: Value, bound: Value) -> str:
    return net("Clip", x, **{"min" if isinstance(op, ops.Max) else "max": float(bound.array)})


@spells(ops.Max, "Max", in_place=(0,))
@spells(ops.Min, "Min")
def _extremum(net: Builder, op: ops.Max | ops.Min, a: Value, b: Value) -> str:
    return net(op.kind, *_alike(net, a, b))


@spells(ops.Pow, "Pow", lambda op, x, exponent: _is_number(exponent), (0,))
def _power(net: Builder, op: ops.Pow, x: Value, exponent: Value) -> str:
    return net("Pow", x, exponent=float(exponent.array))


@spells(ops.Where, "Where")
def _where(net: Builder, op: ops.Where, *operands: Value) -> str:
    return net("Where", *_alike(net, *operands))


def _alike(net: Builder, *operands: Value) -> list[Operand]:
    """For the operators that do not broadcast."""
    shape = broadcast(*(x.shape for x in operands))
    return [x if x.shape == shape else _expand(net, ops.Expand(shape), x) for x in operands]


@spells(ops.Expand, "Expand")
def _expand(net: Builder, op: ops.Expand, x: Value) -> str:
    if _is_number(x):
        return net.filled(op.shape, float(x.array))
    if x.dtype != DType.BOOL:
        return net("Expand", x, net.vector(*op.shape))
    numbers = net("Expand", net("Cast", x, to=INT32), net.vector(*op.shape))
    return net("Cast", numbers, to=_DATA_TYPES[x.dtype])


@spells(ops.Cast, "Cast")
def _cast(net: Builder, op: ops.Cast, x: Value) -> str:
    return net("Cast", x, to=_DATA_TYPES[op.dtype])


@spells(ops.MatMul, "BatchMatMul")
def _product(net: Builder, op: ops.MatMul, a: Value, b: Value) -> str:
    return net("BatchMatMul", a, b, broadcast=1)


@spells(ops.ReduceSum, "ReduceSum")
@spells(ops.ReduceMean, "ReduceMean")
@spells(ops.ReduceMax, "ReduceMax")
def _reduce(net: Builder, op: ops.Reduce, x: Value) -> str:
    return net(op.kind, x, axes=op.axes, keepdims=int(op.keep))


@spells(ops.Transpose, "Transpose")
def _transpose(net: Builder, op: ops.Transpose, x: Value) -> str:
    return net("Transpose", x, axes=op.order)


@spells(ops.Concat, "Concat")
def _concat(net: Builder, op: ops.Concat, *parts: Value) -> str:
    return net.concat(op.axis, *parts)


@spells(ops.Tile, "Tile")
def _tile(net: Builder, op: ops.Tile, x: Value) -> str:
    return net("Tile", x, tiles=op.tiles, axis=op.axis)


@spells(ops.Reshape, "Reshape")
def _reshape(net: Builder, op: ops.Reshape, x: Value) -> str:
    """0 copies an extent and -1 takes the rest. The batch is copied, so that any size runs."""
    is_kept = [x.shape[axis : axis + 1] == (dim,) for axis, dim in enumerate(op.shape)]
    dims: list[Dim] = [
        0 if is_kept[axis] and (axis == 0 or not isinstance(dim, int)) else dim
        for axis, dim in enumerate(op.shape)
    ]
    open_axes = [axis for axis, dim in enumerate(dims) if not isinstance(dim, int)]
    if len(open_axes) > 1 or symbols(op.shape) & net.counts:
        return _reshaped(net, x, net.vector(*op.shape))
    return _reshaped(net, x, shape=tuple(dim if isinstance(dim, int) else -1 for dim in dims))


def _reshaped(net: Builder, *inputs: Operand, shape: Shape | None = None) -> str:
    return net.several(("", "old_shape"), "Reshape", *inputs, shape=shape)[0]


@spells(ops.Slice, "Slice", lambda op, x: op.step == 1)
def _slice(net: Builder, op: ops.Slice, x: Value) -> str:
    """An end of -1 is just past the last element."""
    from_end = op.stop - x.shape[op.axis] - 1
    stop = from_end if not isinstance(op.stop, int) and isinstance(from_end, int) else op.stop
    starts = tuple(op.start if axis == op.axis else 0 for axis in range(x.rank))
    ends = tuple(stop if axis == op.axis else -1 for axis in range(x.rank))
    if symbols((starts, ends)):
        return net("Slice", x, net.vector(*starts), net.vector(*ends))
    return net("Slice", x, starts=starts, ends=ends)


@spells(ops.Slice, "Gather")
def _strided_slice(net: Builder, op: ops.Slice, x: Value) -> str:
    if isinstance(op.start, int) and isinstance(op.stop, int):
        return net("Gather", x, np.arange(op.start, op.stop, op.step), axis=op.axis)
    return net(
        "Gather", x, net("Range", *map(net.vector, (op.start, op.stop, op.step))), axis=op.axis
    )


def _pads_image(op: ops.Pad, x: Value) -> bool:
    return x.rank == 4 and not op.symbols and op.all_pads(4)[:2] == ((0, 0), (0, 0))


@spells(ops.Pad, "PadImage", _pads_image)
def _pad_image(net: Builder, op: ops.Pad, x: Value) -> str:
    pads = (pinned_shape(pad, "the padding") for pad in op.all_pads(4)[2:])
    sides = padding(tuple((before, after) for before, after in pads))
    return net(
        "PadImage", x, **sides, mode=b"constant", value=max(float(op.value), -FLT_MAX) or None
    )


@spells(ops.Pad, "Concat")
def _pad(net: Builder, op: ops.Pad, x: Value) -> str:
    y, type = net("Copy", x), x.type
    for axis, pad in enumerate(op.all_pads(x.rank)):
        before, after = (
            [net.filled(type.resized(axis, cells).shape, op.value)] if cells != 0 else []
            for cells in pad
        )
        if before or after:
            y = net.concat(axis, *before, y, *after)
            type = type.resized(axis, pad[0] + type.shape[axis] + pad[1])
    return y


@spells(ops.Size, "Reshape")
def _size(net: Builder, op: ops.Size) -> str:
    return _reshaped(net, net.vector(op.dim), shape=())


@spells(ops.Arange, "Range")
def _arange(net: Builder, op: ops.Arange) -> str:
    return net("Range", net.vector(op.stop))


@spells(ops.Take, "Gather")
def _take(net: Builder, op: ops.Take, x: Value, indices: Value) -> str:
    return net("Gather", x, indices, axis=op.axis)


@spells(ops.Gather, "Gather")
def _gather(net: Builder, op: ops.Gather, x: Value, indices: Value) -> str:
    return net("Gather", x, indices, axis=x.rank - 1, match_outer=1)


@spells(ops.TopK, "TopK", lambda op, x: isinstance(op.k, int))
def _top_k(net: Builder, op: ops.TopK, x: Value) -> list[str]:
    return net.several(("values", "indices"), "TopK", x, k=op.k)


@spells(ops.NonZero, "BooleanMask")
def _non_zero(net: Builder, op: ops.NonZero, mask: Value) -> str:
    return net("BooleanMask", net("Range", net.vector(*mask.shape)), mask)
