"""Each primitive op, and each composite that PyTorch has, as one expression without modules.

Sizes are left out of an expression wherever PyTorch can find them, so that it serves any input.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from netc.ir import Dim, DType, Node, Op, Shape, Value, ops
from netc.ir.dims import product, symbols
from netc.ir.ops.windows import split_pads
from netc.ir.types import FLT_MAX
from netc.targets.python import windows
from netc.targets.python.source import Code, atom, call, infix, literal, method, prefix, sequence


class Scope(NamedTuple):
    """How the code around an expression names things. Each is asked only for what is used."""

    tensor: Callable[[Value], str]  # a name, a call, or `Code` that says how tightly it binds
    symbol: Callable[[str], str] = str
    device: Callable[[], str] = lambda: "device"

    def dim(self, dim: Dim) -> Code:
        if isinstance(dim, int):
            return Code(str(dim))
        return Code(dim.format(self.symbol)) if dim.name else Code(dim.format(self.symbol), 4)

    def operands(self, node: Node[Op]) -> list[str]:
        return [self.tensor(value) for value in node.inputs]

    def first(self, node: Node[Op]) -> str:
        return self.tensor(node.inputs[0])

    def number(self, value: Value) -> str:
        """A scalar constant as a Python number, and anything else as its tensor."""
        return literal(_item(value)) if _is_number(value) else self.tensor(value)


Spelling: TypeAlias = Callable[[Any, Scope], str]
S = TypeVar("S", bound=Spelling)
_SPELLINGS: dict[type[Op], tuple[Spelling, Callable[[Any], bool]]] = {}


def spells(node: Node[Op]) -> bool:
    return type(node.op) in _SPELLINGS and _SPELLINGS[type(node.op)][1](node)


def spell(node: Node[Op], scope: Scope) -> str:
    """An expression for the node's result, or for a tuple where it has several.

    It reads each operand once, changes none, and may call what `helpers.needed_by` supplies.
    """
    return _SPELLINGS[type(node.op)][0](node, scope)


def _spelling(
    *kinds: type[Op], when: Callable[[Any], bool] = lambda node: True
) -> Callable[[S], S]:
    def register(function: S) -> S:
        _SPELLINGS.update(dict.fromkeys(kinds, (function, when)))
        return function

    return register


def _is_number(value: Value) -> bool:
    return value.is_constant and not value.rank and value.dtype != DType.BOOL


def _item(value: Value) -> float:
    return float(value.array) if value.dtype.is_float else int(value.array)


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


@_spelling(*_FUNCTIONS)
def _function(node: Node[Op], scope: Scope) -> str:
    return call(_FUNCTIONS[type(node.op)], *scope.operands(node))


def _pair(a: Value, b: Value, scope: Scope) -> tuple[str, str]:
    """At most one of two operands may be a Python number, or the result would be no tensor."""
    return scope.tensor(a) if _is_number(b) else scope.number(a), scope.number(b)


@_spelling(*_OPERATORS)
def _operator(node: Node[Op], scope: Scope) -> str:
    a, b = node.inputs
    left, right = _pair(a, b, scope)
    if isinstance(node.op, ops.Greater) and _is_number(a) and not _is_number(b):
        return infix(right, "<", left)
    return infix(left, _OPERATORS[type(node.op)], right)


@_spelling(ops.Neg, ops.Not)
def _unary(node: Node[Op], scope: Scope) -> str:
    return prefix("-" if isinstance(node.op, ops.Neg) else "~", scope.first(node))


@_spelling(ops.Pow)
def _power(node: Node[ops.Pow], scope: Scope) -> str:
    return call("torch.pow", *_pair(node.inputs[0], node.inputs[1], scope))


@_spelling(ops.Max, ops.Min)
def _extremum(node: Node[Op], scope: Scope) -> str:
    (a, b), is_max = sorted(node.inputs, key=_is_number), isinstance(node.op, ops.Max)
    if _is_number(b):
        return method(scope.tensor(a), "clamp", **{"min" if is_max else "max": _item(b)})
    return call("torch.maximum" if is_max else "torch.minimum", *scope.operands(node))


@_spelling(ops.Where)
def _where(node: Node[ops.Where], scope: Scope) -> str:
    return call("torch.where", scope.first(node), *_pair(node.inputs[1], node.inputs[2], scope))


@_spelling(ops.Cast)
def _cast(node: Node[ops.Cast], scope: Scope) -> str:
    names = {DType.FLOAT32: "float", DType.FLOAT16: "half", DType.INT64: "long"}
    return method(scope.first(node), names.get(node.op.dtype, node.op.dtype))


@_spelling(ops.Identity, ops.Dropout)
def _identity(node: Node[ops.Identity], scope: Scope) -> str:
    return scope.first(node)


@_spelling(ops.StopGradient)
def _detach(node: Node[ops.StopGradient], scope: Scope) -> str:
    return method(scope.first(node), "detach")


@_spelling(ops.ReLU)
def _relu(node: Node[ops.ReLU], scope: Scope) -> str:
    if node.op.slope:
        return call("F.leaky_relu", scope.first(node), literal(node.op.slope))
    return call("F.relu", scope.first(node))


@_spelling(ops.PReLU)
def _prelu(node: Node[ops.PReLU], scope: Scope) -> str:
    return call("F.prelu", *scope.operands(node))


@_spelling(ops.ELU)
def _elu(node: Node[ops.ELU], scope: Scope) -> str:
    return call("F.elu", scope.first(node), alpha=_unless(node.op.alpha, 1))


@_spelling(ops.Swish, when=lambda node: node.op.beta == 1)
def _swish(node: Node[ops.Swish], scope: Scope) -> str:
    return call("F.silu", scope.first(node))


@_spelling(ops.Clip)
def _clip(node: Node[ops.Clip], scope: Scope) -> str:
    return method(scope.first(node), "clamp", literal(node.op.low), literal(node.op.high))


# Shapes and indices.


@_spelling(ops.Size)
def _size(node: Node[ops.Size], scope: Scope) -> str:
    return call("torch.full", "()", scope.dim(node.op.dim), device=Code(scope.device()))


@_spelling(ops.Arange)
def _arange(node: Node[ops.Arange], scope: Scope) -> str:
    return call("torch.arange", scope.dim(node.op.stop), device=Code(scope.device()))


def merged_axes(whole: Shape, flat: Shape) -> tuple[int, int] | None:
    """The first and last of the axes of `whole` that are one in `flat`, if the rest agree."""
    spare = len(whole) - len(flat)
    for first in (*range(1, len(flat)), 0) if flat and spare > 0 else ():  # keep a batch of 1
        stop = first + spare + 1
        if (*whole[:first], product(whole[first:stop]), *whole[stop:]) == flat:
            return first, stop - 1
    return None


@_spelling(ops.Reshape)
def _reshape(node: Node[ops.Reshape], scope: Scope) -> str:
    x, before, after = scope.first(node), node.inputs[0].shape, node.op.shape
    if axes := merged_axes(before, after):
        return method(x, "flatten", *map(str, axes[: 1 if axes[1] == len(before) - 1 else 2]))
    if (axes := merged_axes(after, before)) and axes[0]:
        return method(x, "unflatten", str(axes[0]), _dims(after[axes[0] : axes[1] + 1], scope))
    if len(after) > 1 and before[:1] == after[:1] and not symbols(after[1:]):
        after = (-1, *after[1:])
    return method(x, "reshape", *(map(scope.dim, after) if after else ["()"]))


def _dims(dims: Sequence[Dim], scope: Scope) -> Code:
    return sequence(map(scope.dim, dims))


@_spelling(ops.Transpose)
def _permute(node: Node[ops.Transpose], scope: Scope) -> str:
    return method(scope.first(node), "permute", *map(str, node.op.order))


@_spelling(ops.Expand)
def _expand(node: Node[ops.Expand], scope: Scope) -> str:
    shape, (x,) = _dims(node.op.shape, scope), node.inputs
    if _is_number(x):
        return call(
            "torch.full", shape, scope.number(x), dtype=x.dtype, device=Code(scope.device())
        )
    return method(scope.tensor(x), "expand", shape[1:-1] if node.output.rank > 1 else shape)


@_spelling(ops.Concat)
def _concatenate(node: Node[ops.Concat], scope: Scope) -> str:
    return call("torch.cat", sequence(scope.operands(node)), dim=node.op.axis)


def _index(x: str, rank: int, axis: int, index: str) -> str:
    leading = ["..."] if axis == rank - 1 > 1 else [":"] * axis
    return f"{atom(x)}[{', '.join((*leading, index))}]"


@_spelling(ops.Slice)
def _slice(node: Node[ops.Slice], scope: Scope) -> str:
    op, (x,) = node.op, node.inputs
    bounds = ((op.start, 0), (op.stop, x.shape[op.axis]), (op.step, 1))
    index = ":".join("" if bound == default else scope.dim(bound) for bound, default in bounds)
    return _index(scope.tensor(x), x.rank, op.axis, index.removesuffix(":"))


def _padded(x: str, pads: Sequence[tuple[Dim, Dim]], scope: Scope, value: object = None) -> str:
    """`F.pad` takes the last axis first, and crops where a number is negative."""
    if not any(map(any, pads)):
        return x
    return call("F.pad", x, _dims([n for pair in reversed(pads) for n in pair], scope), value=value)


@_spelling(ops.Pad)
def _pad(node: Node[ops.Pad], scope: Scope) -> str:
    lowest = Code(f"torch.finfo({literal(node.output.dtype)}).min")
    value = lowest if node.op.value == -FLT_MAX else _unless(node.op.value, 0)
    return _padded(scope.first(node), node.op.pads, scope, value)


@_spelling(ops.Take)
def _take(node: Node[ops.Take], scope: Scope) -> str:
    x, indices = scope.operands(node)
    return _index(x, node.inputs[0].rank, node.op.axis, indices)


@_spelling(ops.Gather)
def _gather(node: Node[ops.Gather], scope: Scope) -> str:
    x, indices = scope.operands(node)
    return method(x, "gather", "-1", indices)


@_spelling(ops.TopK)
def _top_k(node: Node[ops.TopK], scope: Scope) -> str:
    return call("top_k", scope.first(node), scope.dim(node.op.k))


@_spelling(ops.NonZero)
def _non_zero(node: Node[ops.NonZero], scope: Scope) -> str:
    return f"{method(scope.first(node), 'nonzero')}[:, 0]"


@_spelling(ops.NonMaxSuppression)
def _suppress(node: Node[ops.NonMaxSuppression], scope: Scope) -> str:
    op = node.op
    return call(
        "non_max_suppression", *scope.operands(node), threshold=op.threshold, limit=op.limit
    )


@_spelling(ops.Tile)
def _tile(node: Node[ops.Tile], scope: Scope) -> str:
    repeats = (node.op.tiles if axis == node.op.axis else 1 for axis in range(node.output.rank))
    return method(scope.first(node), "repeat", *map(str, repeats))


@_spelling(ops.ChannelShuffle)
def _shuffle(node: Node[ops.ChannelShuffle], scope: Scope) -> str:
    runs = method(scope.first(node), "unflatten", "1", literal((node.op.groups, -1)))
    return f"{runs}.transpose(1, 2).flatten(1, 2)"


@_spelling(ops.UpsampleNearest)
def _upsample(node: Node[ops.UpsampleNearest], scope: Scope) -> str:
    # The default mode multiplies by a rounded 1 / scale, and so misplaces pixels at some scales.
    mode = None if all(n.bit_count() == 1 for n in node.op.scales) else "nearest-exact"
    scales = windows.each(node.op.scales)
    return call("F.interpolate", scope.first(node), scale_factor=scales, mode=mode)


@_spelling(ops.ResizeBilinear)
def _resize(node: Node[ops.ResizeBilinear], scope: Scope) -> str:
    size = _dims(node.op.size, scope)
    return call("F.interpolate", scope.first(node), size, mode="bilinear", align_corners=True)


# Windows, reductions and losses.


@_spelling(ops.Conv, ops.Deconv)
def _convolution(node: Node[ops.Convolution], scope: Scope) -> str:
    op, (x, weight, *bias) = node.op, scope.operands(node)
    axes, transposed = len(op.stride), isinstance(op, ops.Deconv)
    is_native = 1 <= axes <= 3
    rest = split_pads(op.pads)[1] if is_native else op.pads
    x = x if transposed else _padded(x, rest, scope)
    if is_native:
        function = f"F.conv{'_transpose' * transposed}{axes}d"
        y = call(function, x, weight, *bias, **windows.convolution_settings(op))
    else:
        settings = {"stride": op.stride, "dilation": op.dilation, "groups": op.groups}
        y = call("conv_nd", x, weight, **settings, transposed=transposed or None)
        if bias:
            y = infix(y, "+", method(bias[0], "reshape", "-1", *["1"] * axes))
    return _padded(y, [(-a, -b) for a, b in rest], scope) if transposed else y


@_spelling(ops.Linear)
def _linear(node: Node[ops.Linear], scope: Scope) -> str:
    return call("F.linear", *scope.operands(node))


@_spelling(ops.MaxPool, ops.AvgPool, when=windows.pools_alike)
def _pool(node: Node[ops.Pool], scope: Scope, **more: object) -> str:
    op = node.op
    function = f"F.{'avg' if isinstance(op, ops.AvgPool) else 'max'}_pool{len(op.kernel)}d"
    kernel = literal(windows.each(op.kernel))
    return call(function, scope.first(node), kernel, **windows.pool_settings(op), **more)


@_spelling(ops.MaxPoolMask, when=windows.pools_alike)
def _pool_mask(node: Node[ops.MaxPoolMask], scope: Scope) -> str:
    return f"{_pool(node, scope, return_indices=True)}[1].float()"


@_spelling(ops.GlobalMaxPool, ops.GlobalAvgPool, when=lambda node: node.inputs[0].rank == 4)
def _global_pool(node: Node[Op], scope: Scope) -> str:
    kind = "max" if isinstance(node.op, ops.GlobalMaxPool) else "avg"
    return call(f"F.adaptive_{kind}_pool2d", scope.first(node), "1")


@_spelling(ops.RoiMaxPool)
def _roi_pool(node: Node[ops.RoiMaxPool], scope: Scope) -> str:
    return call("roi_max_pool", *scope.operands(node), bins=node.op.bins, scale=node.op.scale)


@_spelling(ops.ReduceSum, ops.ReduceMean, ops.ReduceMax)
def _reduce(node: Node[ops.Reduce], scope: Scope) -> str:
    op = node.op
    name = {ops.ReduceSum: "sum", ops.ReduceMean: "mean", ops.ReduceMax: "amax"}[type(op)]
    axes = [literal(windows.each(op.axes))] if node.output.rank else []
    return method(scope.first(node), name, *axes, keepdim=op.keep or None)


@_spelling(ops.Softmax, ops.LogSoftmax)
def _softmax(node: Node[ops.Softmax | ops.LogSoftmax], scope: Scope) -> str:
    function = "F.softmax" if isinstance(node.op, ops.Softmax) else "F.log_softmax"
    return call(function, scope.first(node), dim=node.op.axis)


def lrn_settings(op: ops.LRN) -> dict[str, object]:
    return {"alpha": op.alpha, "beta": op.beta, "k": _unless(op.k, 1)}


@_spelling(ops.LRN)
def _lrn(node: Node[ops.LRN], scope: Scope) -> str:
    size = str(node.op.size)
    return call("F.local_response_norm", scope.first(node), size, **lrn_settings(node.op))


@_spelling(ops.SoftmaxLoss)
def _softmax_loss(node: Node[ops.SoftmaxLoss], scope: Scope) -> str:
    return call(
        "softmax_loss",
        *scope.operands(node),
        axis=_unless(node.op.axis, 1),
        ignore_label=node.op.ignore_label,
        normalization=_unless(node.op.normalization, "VALID"),
    )


@_spelling(ops.Accuracy, when=lambda node: not node.op.per_class)
def _accuracy(node: Node[ops.Accuracy], scope: Scope) -> str:
    op = node.op
    settings = {"k": _unless(op.k, 1), "axis": _unless(op.axis, 1), "ignore_label": op.ignore_label}
    return call("accuracy", *scope.operands(node), **settings)
