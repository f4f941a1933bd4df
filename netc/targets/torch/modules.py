"""The `nn.Module` that does a node's work, where there is one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from netc.ir import Array, DType, Node, Op, Value, ops
from netc.ir.ops.windows import is_even
from netc.targets.python import windows
from netc.targets.python.functional import lrn_settings
from netc.targets.python.source import call, literal


class Slot(NamedTuple):
    """A parameter or buffer of a module, made from stored values. With none, it is zeros."""

    path: str
    values: tuple[Value, ...]
    arrange: Callable[..., Array] | None = None  # None where it is the one value as it stands
    is_buffer: bool = False

    @property
    def array(self) -> Array:
        arrays = [value.array for value in self.values]
        return self.arrange(*arrays) if self.arrange else arrays[0]


class Module(NamedTuple):
    constructor: str
    arguments: tuple[Value, ...]
    slots: tuple[Slot, ...] = ()
    static: Value | None = None  # a recurrent layer's, passed by keyword
    results: int = 1  # the node may have fewer


def module_for(node: Node[Op]) -> Module | None:
    """For the nodes that hold weights or behave differently in training."""
    if isinstance(node.op, ops.Dropout):
        return Module(call("nn.Dropout", literal(node.op.ratio)), node.inputs)
    if isinstance(node.op, ops.LSTM | ops.RNN):
        return _recurrent(node)
    build = _BUILDERS.get(type(node.op))
    return build(node) if build and all(x.is_stored for x in node.inputs[1:]) else None


def stateless_module_for(node: Node[Op]) -> Module | None:
    """For the nodes that `forward` would rather call a function for."""
    constructor = _stateless_constructor(node)
    return Module(constructor, node.inputs) if constructor else None


def _stateless_constructor(node: Node[Any]) -> str | None:
    match op := node.op:
        case ops.ReLU(slope):
            return call("nn.LeakyReLU", literal(slope)) if slope else "nn.ReLU()"
        case ops.ELU(alpha):
            return call("nn.ELU", literal(alpha))
        case ops.Sigmoid() | ops.Tanh() | ops.Softplus() | ops.Mish():
            return f"nn.{op.kind}()"
        case ops.Softmax(axis) | ops.LogSoftmax(axis):
            return call(f"nn.{op.kind}", dim=axis)
        case ops.LRN(size):
            return call("nn.LocalResponseNorm", str(size), **lrn_settings(op))
        case ops.MaxPool() | ops.AvgPool():
            kernel = literal(windows.each(op.kernel))
            return call(f"nn.{op.kind}{len(op.kernel)}d", kernel, **windows.pool_settings(op))
        case ops.GlobalMaxPool() | ops.GlobalAvgPool():
            return f"nn.Adaptive{op.kind.removeprefix('Global')}2d(1)"
    return None


def _constructor(node: Node[Op], name: str, *sizes: object, **settings: object) -> str:
    dtype = node.outputs[0].dtype
    narrow = None if dtype == DType.FLOAT32 else dtype
    return call(name, *map(literal, sizes), **settings, dtype=narrow)


def _weighted(node: Node[Op], name: str, *sizes: object, **settings: object) -> Module:
    """For the operands x, weight and perhaps bias."""
    x, *weights = node.inputs
    bias = None if len(weights) == 2 else False
    slots = (Slot(path, (value,)) for path, value in zip(("weight", "bias"), weights, strict=False))
    return Module(_constructor(node, name, *sizes, **settings, bias=bias), (x,), tuple(slots))


def _zeros(path: str, like: Value) -> Slot:
    return Slot(path, (), lambda: np.zeros(like.array.shape, like.array.dtype))


def _can_rearrange(node: Node[Op], weights: Sequence[Value]) -> bool:
    """A shared weight stays tied only if all who read it change its layout in the same way."""
    return all(
        type(user.op) is type(node.op) and user.inputs[-len(weights) :] == tuple(weights)
        for weight in weights
        for user in weight.users
    )


def _convolution(node: Node[ops.Convolution]) -> Module | None:
    op, (rows, per_group, *kernel) = node.op, node.inputs[1].array.shape
    if not 1 <= len(kernel) <= 3 or not is_even(op.pads):
        return None
    name, channels = "nn.Conv", (per_group * op.groups, rows)
    if isinstance(op, ops.Deconv):
        name, channels = "nn.ConvTranspose", channels[::-1]
    size, settings = windows.each(tuple(kernel)), windows.convolution_settings(op)
    return _weighted(node, f"{name}{len(kernel)}d", *channels, size, **settings)


def _linear(node: Node[ops.Linear]) -> Module:
    return _weighted(node, "nn.Linear", *node.inputs[1].shape[::-1])


def _embed(node: Node[ops.Embed]) -> Module:
    return _weighted(node, "Embed", *node.inputs[1].shape)


def _axis(node: Node[ops.Scale | ops.Bias]) -> int | None:
    return None if node.op.axis == 1 or not node.inputs[1].rank else node.op.axis


def _scale(node: Node[ops.Scale]) -> Module | None:
    shape = node.inputs[1].shape
    if node.inputs[-1].shape != shape:
        return None
    return _weighted(node, "Scale", *shape, axis=_axis(node) if shape else 0)


def _bias(node: Node[ops.Bias]) -> Module:
    x, bias = node.inputs
    constructor = _constructor(node, "Bias", *bias.shape, axis=_axis(node) if bias.rank else 0)
    return Module(constructor, (x,), (Slot("bias", (bias,)),))


def _prelu(node: Node[ops.PReLU]) -> Module | None:
    x, slope = node.inputs
    if not slope.rank and not _can_rearrange(node, [slope]):
        return None
    slot = Slot("weight", (slope,), None if slope.rank else np.atleast_1d)
    return Module(_constructor(node, "nn.PReLU", *slope.shape), (x,), (slot,))


def _batch_norm(node: Node[ops.BatchNorm]) -> Module | None:
    x, mean, variance, *affine = node.inputs
    if not 2 <= x.rank <= 5 or node.op.eps <= 0 or any(v.rank != 1 for v in node.inputs[1:]):
        return None
    slots = [Slot(path, (v,)) for path, v in zip(("weight", "bias"), affine, strict=False)]
    slots += [_zeros("bias", mean)] * (len(affine) == 1)
    slots += [
        Slot("running_mean", (mean,), is_buffer=True),
        Slot("running_var", (variance,), is_buffer=True),
        Slot("num_batches_tracked", (), lambda: np.zeros((), np.int64), is_buffer=True),
    ]
    constructor = _constructor(
        node,
        f"nn.BatchNorm{max(x.rank - 2, 1)}d",
        *mean.shape,
        eps=None if np.float32(node.op.eps) == np.float32(1e-5) else node.op.eps,
        momentum=round(1 - node.op.momentum, 6),
        affine=None if affine else False,
    )
    return Module(constructor, (x,), tuple(slots))


def _recurrent(node: Node[Any]) -> Module | None:
    given = node.op.unpack(node.inputs)
    arguments = (given.x, given.cont, *given.states)
    weights = node.inputs[len(arguments) + node.op.static :]
    if not all(weight.is_stored for weight in weights):
        return None
    drives = (given.input_weight, *[given.static_weight] * node.op.static)
    sizes, hidden = [weight.shape[1] for weight in drives], given.hidden_weight.shape[1]
    if isinstance(node.op, ops.RNN):
        paths = ["input.weight", "input.bias", *["static.weight"] * node.op.static]
        paths += ["hidden.weight", "output.weight", "output.bias"]
        slots = tuple(Slot(path, (value,)) for path, value in zip(paths, weights, strict=True))
        constructor = _constructor(node, "RNN", sizes[0], hidden, *sizes[1:])
        return Module(constructor, arguments, slots, given.static, results=2)
    if not _can_rearrange(node, weights) or len(set(map(is_frozen, drives))) > 1:
        return None
    slots = (
        Slot("cell.weight_ih", drives, _gates),
        Slot("cell.weight_hh", (given.hidden_weight,), _gates),
        Slot("cell.bias_ih", (given.bias,), _gates),
        _zeros("cell.bias_hh", given.bias),
    )
    constructor = _constructor(node, "LSTM", sum(sizes), hidden)
    return Module(constructor, arguments, slots, given.static, results=3)


def _gates(*weights: Array) -> Array:
    """Side by side, and from Caffe's order of gates to PyTorch's."""
    i, f, o, g = np.split(np.concatenate(weights, -1), 4)
    return np.concatenate((i, f, g, o))


def is_statistic(value: Value) -> bool:
    op = value.node.op
    return isinstance(op, ops.Parameter) and op.role in (ops.Role.MEAN, ops.Role.VARIANCE)


def is_frozen(value: Value) -> bool:
    return isinstance(value.node.op, ops.Parameter) and value.node.op.lr_mult == 0


_BUILDERS: dict[type[Op], Callable[[Any], Module | None]] = {
    ops.Conv: _convolution,
    ops.Deconv: _convolution,
    ops.Linear: _linear,
    ops.Embed: _embed,
    ops.Scale: _scale,
    ops.Bias: _bias,
    ops.PReLU: _prelu,
    ops.BatchNorm: _batch_norm,
}
