"""Each primitive op, and each composite that PyTorch has, as one expression without modules.

A spelling gives the op's result, or a tuple where it has several. It reads each operand once and
changes none. Sizes are left out wherever PyTorch can find them, so that it serves any input.
"""

from __future__ import annotations

from collections.abc import Sequence

from netc.ir import Dim, DType, Node, Op, Shape, Value, ops
from netc.ir.dims import product, symbols
from netc.ir.ops.windows import split_pads
from netc.ir.types import FLT_MAX
from netc.targets.python import windows
from netc.targets.python.decisions import is_decisive
from netc.targets.python.scope import Scope, is_number, item
from netc.targets.python.source import Code, atom, infix, literal, method, prefix, sequence
from netc.targets.spellings import Spellings

spells = Spellings()


def write(scope: Scope, node: Node[Op]) -> str:
    expression: str = spells.write(scope, node)
    return expression


def _unless(value: object, default: object) -> object:
    return None if value == default else value


# Element by element.

_FUNCTIONS: dict[type[Op], str] = {
    ops.Abs: "torch.abs",
    ops.Exp: "torch.exp",
    ops.Log: "torch.log",
    ops.Sqrt: "torch.sqrt",
    ops.Floor: "torch.floor",
    ops.Tanh: "torch.tanh",
    ops.Sigmoid: "torch.sigmoid",
    ops.Softplus: "F.softplus",
    ops.Mish: "F.mish",
    ops.PReLU: "F.prelu",
    ops.Linear: "F.linear",
    ops.EuclideanLoss: "euclidean_loss",
    ops.Scatter: "scatter_in_order",
}
_OPERATORS: dict[type[Op], str] = {
    ops.Add: "+",
    ops.Sub: "-",
    ops.Mul: "*",
    ops.Div: "/",
    ops.And: "&",
    ops.Or: "|",
    ops.Greater: ">",
    ops.Equal: "==",
    ops.MatMul: "@",
}


@spells(_FUNCTIONS)
def _function(scope: Scope, op: Op, *operands: Value) -> str:
    return scope.call(_FUNCTIONS[type(op)], *operands)


@spells(ops.Div, fits=is_decisive)
def _exact_quotient(scope: Scope, op: Op, a: Value, b: Value) -> str:
    return scope.call("divide", *scope.pair(a, b))


@spells(_OPERATORS)
def _operator(scope: Scope, op: Op, a: Value, b: Value) -> str:
    left, right = scope.pair(a, b)
    if isinstance(op, ops.Greater) and is_number(a) and not is_number(b):
        return infix(right, "<", left)
    return infix(left, _OPERATORS[type(op)], right)


@spells((ops.Neg, ops.Not))
def _unary(scope: Scope, op: Op, x: Value) -> str:
    return prefix("-" if isinstance(op, ops.Neg) else "~", scope.tensor(x))


@spells(ops.Pow)
def _power(scope: Scope, op: Op, x: Value, exponent: Value) -> str:
    return scope.call("torch.pow", *scope.pair(x, exponent))


@spells((ops.Max, ops.Min))
def _extremum(scope: Scope, op: Op, *operands: Value) -> str:
    (a, b), is_max = sorted(operands, key=is_number), isinstance(op, ops.Max)
    if is_number(b):
        return method(scope.tensor(a), "clamp", **{"min" if is_max else "max": item(b)})
    return scope.call("torch.maximum" if is_max else "torch.minimum", *operands)


@spells(ops.Where)
def _where(scope: Scope, op: Op, condition: Value, a: Value, b: Value) -> str:
    return scope.call("torch.where", scope.tensor(condition), *scope.pair(a, b))


@spells(ops.Cast)
def _cast(scope: Scope, op: ops.Cast, x: Value) -> str:
    names = {DType.FLOAT32: "float", DType.FLOAT16: "half", DType.INT64: "long"}
    return method(scope.tensor(x), names.get(op.dtype, op.dtype))


@spells((ops.Identity, ops.Dropout))
def _identity(scope: Scope, op: Op, x: Value) -> str:
    return scope.tensor(x)


@spells(ops.StopGradient)
def _detach(scope: Scope, op: Op, x: Value) -> str:
    return method(scope.tensor(x), "detach")


@spells(ops.ReLU)
def _relu(scope: Scope, op: ops.ReLU, x: Value) -> str:
    if op.slope:
        return scope.call("F.leaky_relu", x, literal(op.slope))
    return scope.call("F.relu", x)


@spells(ops.ELU)
def _elu(scope: Scope, op: ops.ELU, x: Value) -> str:
    return scope.call("F.elu", x, alpha=_unless(op.alpha, 1))


@spells(ops.Swish, fits=lambda op, x: op.beta == 1)
def _swish(scope: Scope, op: Op, x: Value) -> str:
    return scope.call("F.silu", x)


@spells(ops.Clip)
def _clip(scope: Scope, op: ops.Clip, x: Value) -> str:
    return method(scope.tensor(x), "clamp", literal(op.low), literal(op.high))


# Shapes and indices.


@spells(ops.Size)
def _size(scope: Scope, op: ops.Size) -> str:
    return scope.call("torch.full", "()", scope.dim(op.dim), device=Code(scope.device()))


@spells(ops.Arange)
def _arange(scope: Scope, op: ops.Arange) -> str:
    return scope.call("torch.arange", scope.dim(op.stop), device=Code(scope.device()))


def merged_axes(whole: Shape, flat: Shape) -> tuple[int, int] | None:
    """The first and last of the axes of `whole` that are one in `flat`, if the rest agree."""
    spare = len(whole) - len(flat)
    for first in (*range(1, len(flat)), 0) if flat and spare > 0 else ():  # keep a batch of 1
        stop = first + spare + 1
        if (*whole[:first], product(whole[first:stop]), *whole[stop:]) == flat:
            return first, stop - 1
    return None


@spells(ops.Reshape)
def _reshape(scope: Scope, op: ops.Reshape, value: Value) -> str:
    x, before, after = scope.tensor(value), value.shape, op.shape
    if axes := merged_axes(before, after):
        return method(x, "flatten", *map(str, axes[: 1 if axes[1] == len(before) - 1 else 2]))
    if (axes := merged_axes(after, before)) and axes[0]:
        return method(x, "unflatten", str(axes[0]), scope.dims(after[axes[0] : axes[1] + 1]))
    if len(after) > 1 and before[:1] == after[:1] and not symbols(after[1:]):
        after = (-1, *after[1:])
    return method(x, "reshape", *(map(scope.dim, after) if after else ["()"]))


@spells(ops.Transpose)
def _permute(scope: Scope, op: ops.Transpose, x: Value) -> str:
    return method(scope.tensor(x), "permute", *map(str, op.order))


@spells(ops.Expand)
def _expand(scope: Scope, op: ops.Expand, x: Value) -> str:
    shape = scope.dims(op.shape)
    if is_number(x):
        number = scope.number(x)
        return scope.call("torch.full", shape, number, dtype=x.dtype, device=Code(scope.device()))
    return method(scope.tensor(x), "expand", shape[1:-1] if len(op.shape) > 1 else shape)


@spells(ops.Concat)
def _concatenate(scope: Scope, op: ops.Concat, *parts: Value) -> str:
    return scope.call("torch.cat", sequence(map(scope.tensor, parts)), dim=op.axis)


def _index(x: str, rank: int, axis: int, index: str) -> str:
    leading = ["..."] if axis == rank - 1 > 1 else [":" for _ in range(axis)]
    return f"{atom(x)}[{', '.join((*leading, index))}]"


@spells(ops.Slice)
def _slice(scope: Scope, op: ops.Slice, x: Value) -> str:
    bounds = ((op.start, 0), (op.stop, x.shape[op.axis]), (op.step, 1))
    index = ":".join("" if bound == default else scope.dim(bound) for bound, default in bounds)
    return _index(scope.tensor(x), x.rank, op.axis, index.removesuffix(":"))


def _padded(scope: Scope, x: str, pads: Sequence[tuple[Dim, Dim]], value: object = None) -> str:
    """A call of `F.pad`, which takes the last axis first and crops where a number is negative."""
    if not any(map(any, pads)):
        return x
    widths = scope.dims(n for pair in reversed(pads) for n in pair)
    return scope.call("F.pad", x, widths, value=value)


@spells(ops.Pad)
def _pad(scope: Scope, op: ops.Pad, x: Value) -> str:
    lowest = Code(f"torch.finfo({literal(x.dtype)}).min")
    value = lowest if op.value == -FLT_MAX else _unless(op.value, 0)
    return _padded(scope, scope.tensor(x), op.pads, value)


@spells(ops.Take)
def _take(scope: Scope, op: ops.Take, x: Value, indices: Value) -> str:
    return _index(scope.tensor(x), x.rank, op.axis, scope.tensor(indices))


@spells(ops.Gather)
def _gather(scope: Scope, op: Op, x: Value, indices: Value) -> str:
    return method(scope.tensor(x), "gather", "-1", scope.tensor(indices))


@spells(ops.TopK)
def _top_k(scope: Scope, op: ops.TopK, x: Value) -> str:
    return scope.call("top_k", scope.tensor(x), scope.dim(op.k))


@spells(ops.NonZero)
def _non_zero(scope: Scope, op: Op, mask: Value) -> str:
    return f"{method(scope.tensor(mask), 'nonzero')}[:, 0]"


@spells(ops.NonMaxSuppression)
def _suppress(scope: Scope, op: ops.NonMaxSuppression, *operands: Value) -> str:
    return scope.call("non_max_suppression", *operands, threshold=op.threshold, limit=op.limit)


@spells(ops.Tile)
def _tile(scope: Scope, op: ops.Tile, x: Value) -> str:
    repeats = (op.tiles if axis == op.axis else 1 for axis in range(x.rank))
    return method(scope.tensor(x), "repeat", *map(str, repeats))


@spells(ops.ChannelShuffle)
def _shuffle(scope: Scope, op: ops.ChannelShuffle, x: Value) -> str:
    runs = method(scope.tensor(x), "unflatten", "1", literal((op.groups, -1)))
    return f"{runs}.transpose(1, 2).flatten(1, 2)"


@spells(ops.UpsampleNearest)
def _upsample(scope: Scope, op: ops.UpsampleNearest, x: Value) -> str:
    # The default mode multiplies by a rounded 1 / scale, and so misplaces pixels at some scales.
    mode = None if all(n.bit_count() == 1 for n in op.scales) else "nearest-exact"
    return scope.call("F.interpolate", x, scale_factor=windows.each(op.scales), mode=mode)


@spells(ops.ResizeBilinear)
def _resize(scope: Scope, op: ops.ResizeBilinear, x: Value) -> str:
    size = scope.dims(op.size)
    return scope.call("F.interpolate", x, size, mode="bilinear", align_corners=True)


# Windows, reductions and losses.


@spells((ops.Conv, ops.Deconv))
def _convolution(scope: Scope, op: ops.Convolution, *operands: Value) -> str:
    x, weight, *bias = map(scope.tensor, operands)
    axes, transposed = len(op.stride), isinstance(op, ops.Deconv)
    is_native = 1 <= axes <= 3
    rest = split_pads(op.pads)[1] if is_native else op.pads
    x = x if transposed else _padded(scope, x, rest)
    if is_native:
        function = f"F.conv_transpose{axes}d" if transposed else f"F.conv{axes}d"
        y = scope.call(function, x, weight, *bias, **windows.convolution_settings(op))
    else:
        settings = {"stride": op.stride, "dilation": op.dilation, "groups": op.groups}
        y = scope.call("conv_nd", x, weight, **settings, transposed=transposed or None)
        if bias:
            y = infix(y, "+", method(bias[0], "reshape", "-1", *("1" for _ in range(axes))))
    return _padded(scope, y, [(-a, -b) for a, b in rest]) if transposed else y


@spells((ops.MaxPool, ops.AvgPool), fits=windows.pools_alike)
def _pool(scope: Scope, op: ops.Pool, x: Value, **more: object) -> str:
    function = f"F.{'avg' if isinstance(op, ops.AvgPool) else 'max'}_pool{len(op.kernel)}d"
    kernel = literal(windows.each(op.kernel))
    return scope.call(function, x, kernel, **windows.pool_settings(op), **more)


@spells(ops.MaxPoolMask, fits=windows.pools_alike)
def _pool_mask(scope: Scope, op: ops.MaxPoolMask, x: Value) -> str:
    return f"{_pool(scope, op, x, return_indices=True)}[1].float()"


@spells((ops.GlobalMaxPool, ops.GlobalAvgPool), fits=lambda op, x: x.rank == 4)
def _global_pool(scope: Scope, op: Op, x: Value) -> str:
    kind = "max" if isinstance(op, ops.GlobalMaxPool) else "avg"
    return scope.call(f"F.adaptive_{kind}_pool2d", x, "1")


@spells(ops.RoiMaxPool)
def _roi_pool(scope: Scope, op: ops.RoiMaxPool, x: Value, rois: Value) -> str:
    return scope.call("roi_max_pool", x, rois, bins=op.bins, scale=op.scale)


@spells((ops.ReduceSum, ops.ReduceMean, ops.ReduceMax))
def _reduce(scope: Scope, op: ops.Reduce, x: Value) -> str:
    name = {ops.ReduceSum: "sum", ops.ReduceMean: "mean", ops.ReduceMax: "amax"}[type(op)]
    axes = [literal(windows.each(op.axes))] if op.infer(x.type).shape else []
    return method(scope.tensor(x), name, *axes, keepdim=op.keep or None)


@spells((ops.Softmax, ops.LogSoftmax))
def _softmax(scope: Scope, op: ops.Softmax | ops.LogSoftmax, x: Value) -> str:
    function = "F.softmax" if isinstance(op, ops.Softmax) else "F.log_softmax"
    return scope.call(function, x, dim=op.axis)


def lrn_settings(op: ops.LRN) -> dict[str, object]:
    return {"alpha": op.alpha, "beta": op.beta, "k": _unless(op.k, 1)}


@spells(ops.LRN)
def _lrn(scope: Scope, op: ops.LRN, x: Value) -> str:
    return scope.call("F.local_response_norm", x, str(op.size), **lrn_settings(op))


@spells(ops.SoftmaxLoss)
def _softmax_loss(scope: Scope, op: ops.SoftmaxLoss, *operands: Value) -> str:
    return scope.call(
        "softmax_loss",
        *operands,
        axis=_unless(op.axis, 1),
        ignore_label=op.ignore_label,
        normalization=_unless(op.normalization, "VALID"),
    )


@spells(ops.Accuracy, fits=lambda op, *operands: not op.per_class)
def _accuracy(scope: Scope, op: ops.Accuracy, *operands: Value) -> str:
    settings = {"k": _unless(op.k, 1), "axis": _unless(op.axis, 1), "ignore_label": op.ignore_label}
    return scope.call("accuracy", *operands, **settings)
