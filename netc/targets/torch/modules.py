"""The `nn.Module` that does a node's work, where there is one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from netc.ir import Array, DType, Op, Value, ops
from netc.ir.ops.windows import is_even
from netc.targets.python import windows
from netc.targets.python.functional import lrn_settings
from netc.targets.python.helpers import Uses
from netc.targets.python.source import literal
from netc.targets.spellings import Spellings

stateful = Spellings()  # for the ops that hold weights or behave differently in training
stateless = Spellings()  # for those that `forward` would rather call a function for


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


def is_statistic(value: Value) -> bool:
    op = value.node.op
    return isinstance(op, ops.Parameter) and op.role in (ops.Role.MEAN, ops.Role.VARIANCE)


def multipliers(value: Value) -> tuple[float, float]:
    """Caffe's `lr_mult` and `decay_mult`."""
    op = value.node.op
    return (op.lr_mult, op.decay_mult) if isinstance(op, ops.Parameter) else (1, 1)


def is_frozen(value: Value) -> bool:
    return multipliers(value)[0] == 0


@stateless(ops.ReLU)
def _relu(uses: Uses, op: ops.ReLU, x: Value) -> Module:
    if op.slope:
        return Module(uses.call("nn.LeakyReLU", literal(op.slope)), (x,))
    return Module(uses.call("nn.ReLU"), (x,))


@stateless(ops.ELU)
def _elu(uses: Uses, op: ops.ELU, x: Value) -> Module:
    return Module(uses.call("nn.ELU", literal(op.alpha)), (x,))


@stateless((ops.Sigmoid, ops.Tanh, ops.Softplus, ops.Mish))
def _activation(uses: Uses, op: Op, x: Value) -> Module:
    return Module(uses.call(f"nn.{op.kind}"), (x,))


@stateless((ops.Softmax, ops.LogSoftmax))
def _softmax(uses: Uses, op: ops.Softmax | ops.LogSoftmax, x: Value) -> Module:
    return Module(uses.call(f"nn.{op.kind}", dim=op.axis), (x,))


@stateless(ops.LRN)
def _lrn(uses: Uses, op: ops.LRN, x: Value) -> Module:
    return Module(uses.call("nn.LocalResponseNorm", str(op.size), **lrn_settings(op)), (x,))


@stateless((ops.MaxPool, ops.AvgPool))
def _pool(uses: Uses, op: ops.Pool, x: Value) -> Module:
    name, kernel = f"nn.{op.kind}{len(op.kernel)}d", literal(windows.each(op.kernel))
    return Module(uses.call(name, kernel, **windows.pool_settings(op)), (x,))


@stateless((ops.GlobalMaxPool, ops.GlobalAvgPool))
def _global_pool(uses: Uses, op: Op, x: Value) -> Module:
    return Module(uses.call(f"nn.Adaptive{op.kind.removeprefix('Global')}2d", "1"), (x,))


@stateful(ops.Dropout)
def _dropout(uses: Uses, op: ops.Dropout, x: Value) -> Module:
    return Module(uses.call("nn.Dropout", literal(op.ratio)), (x,))


def _constructor(uses: Uses, name: str, x: Value, *sizes: object, **settings: object) -> str:
    """The source of a module's constructor, with the dtype of `x`."""
    narrow = None if x.dtype == DType.FLOAT32 else x.dtype
    return uses.call(name, *map(literal, sizes), **settings, dtype=narrow)


def _weighted(
    uses: Uses, name: str, operands: Sequence[Value], *sizes: object, **settings: object
) -> Module:
    """A module with a weight and perhaps a bias, which are the operands after `x`."""
    x, *weights = operands
    bias = None if len(weights) == 2 else False
    constructor = _constructor(uses, name, weights[0], *sizes, **settings, bias=bias)
    return Module(constructor, (x,), _weight_and_bias(weights))


def _weight_and_bias(values: Sequence[Value]) -> tuple[Slot, ...]:
    return tuple(Slot(path, (v,)) for path, v in zip(("weight", "bias"), values, strict=False))


def _zeros(path: str, like: Value) -> Slot:
    return Slot(path, (), lambda: np.zeros(like.array.shape, like.array.dtype))


def _are_stored(op: Op, x: Value, *weights: Value) -> bool:
    return all(weight.is_stored for weight in weights)


def _can_rearrange(op: Op, weights: Sequence[Value]) -> bool:
    """Whether the weights' layout may change: all readers of a shared one must change it alike."""
    return all(
        type(user.op) is type(op) and user.inputs[-len(weights) :] == tuple(weights)
        for weight in weights
        for user in weight.users
    )


def _fits_convolution(op: ops.Convolution, *operands: Value) -> bool:
    return _are_stored(op, *operands) and 1 <= len(op.stride) <= 3 and is_even(op.pads)


@stateful((ops.Conv, ops.Deconv), fits=_fits_convolution)
def _convolution(uses: Uses, op: ops.Convolution, *operands: Value) -> Module:
    rows, per_group, *kernel = operands[1].array.shape
    name, channels = "nn.Conv", (per_group * op.groups, rows)
    if isinstance(op, ops.Deconv):
        name, channels = "nn.ConvTranspose", channels[::-1]
    size, settings = windows.each(tuple(kernel)), windows.convolution_settings(op)
    return _weighted(uses, f"{name}{len(kernel)}d", operands, *channels, size, **settings)


@stateful(ops.Linear, fits=_are_stored)
def _linear(uses: Uses, op: Op, *operands: Value) -> Module:
    return _weighted(uses, "nn.Linear", operands, *operands[1].shape[::-1])


@stateful(ops.Embed, fits=_are_stored)
def _embed(uses: Uses, op: Op, *operands: Value) -> Module:
    return _weighted(uses, "Embed", operands, *operands[1].shape)


def _axis(op: ops.Scale | ops.Bias, weight: Value) -> int | None:
    if not weight.rank:
        return 0
    return None if op.axis == 1 else op.axis


def _fits_scale(op: Op, *operands: Value) -> bool:
    return _are_stored(op, *operands) and operands[-1].shape == operands[1].shape


@stateful(ops.Scale, fits=_fits_scale)
def _scale(uses: Uses, op: ops.Scale, *operands: Value) -> Module:
    return _weighted(uses, "Scale", operands, *operands[1].shape, axis=_axis(op, operands[1]))


@stateful(ops.Bias, fits=_are_stored)
def _bias(uses: Uses, op: ops.Bias, x: Value, bias: Value) -> Module:
    constructor = _constructor(uses, "Bias", bias, *bias.shape, axis=_axis(op, bias))
    return Module(constructor, (x,), (Slot("bias", (bias,)),))


def _fits_prelu(op: Op, x: Value, slope: Value) -> bool:
    return slope.is_stored and (slope.rank > 0 or _can_rearrange(op, [slope]))


@stateful(ops.PReLU, fits=_fits_prelu)
def _prelu(uses: Uses, op: Op, x: Value, slope: Value) -> Module:
    slot = Slot("weight", (slope,), None if slope.rank else np.atleast_1d)
    return Module(_constructor(uses, "nn.PReLU", slope, *slope.shape), (x,), (slot,))


def _fits_batch_norm(op: ops.BatchNorm, x: Value, *vectors: Value) -> bool:
    return 2 <= x.rank <= 5 and op.eps > 0 and all(v.is_stored and v.rank == 1 for v in vectors)


@stateful(ops.BatchNorm, fits=_fits_batch_norm)
def _batch_norm(
    uses: Uses, op: ops.BatchNorm, x: Value, mean: Value, variance: Value, *affine: Value
) -> Module:
    slots = list(_weight_and_bias(affine))
    if len(affine) == 1:
        slots.append(_zeros("bias", mean))
    slots += [
        Slot("running_mean", (mean,), is_buffer=True),
        Slot("running_var", (variance,), is_buffer=True),
        Slot("num_batches_tracked", (), lambda: np.zeros((), np.int64), is_buffer=True),
    ]
    constructor = _constructor(
        uses,
        f"nn.BatchNorm{max(x.rank - 2, 1)}d",
        x,
        *mean.shape,
        eps=None if np.float32(op.eps) == np.float32(1e-5) else op.eps,
        momentum=round(1 - op.momentum, 6),
        affine=None if affine else False,
    )
    return Module(constructor, (x,), tuple(slots))


class _Recurrent(NamedTuple):
    """The operands of a recurrent op, sorted as its module takes them."""

    arguments: tuple[Value, ...]
    static: Value | None
    weights: tuple[Value, ...]
    drives: tuple[Value, ...]  # the weights of the input and of the static input
    hidden: Value
    bias: Value

    @classmethod
    def of(cls, op: ops.Recurrent, operands: tuple[Value, ...]) -> _Recurrent:
        given = op.unpack(operands)
        arguments = (given.x, given.cont, *given.states)
        weights = operands[len(arguments) + op.static :]
        drives = tuple(v for v in (given.input_weight, given.static_weight) if v is not None)
        return cls(arguments, given.static, weights, drives, given.hidden_weight, given.bias)


def _fits_rnn(op: ops.Recurrent, *operands: Value) -> bool:
    return all(weight.is_stored for weight in _Recurrent.of(op, operands).weights)


@stateful(ops.RNN, fits=_fits_rnn)
def _rnn(uses: Uses, op: ops.RNN, *operands: Value) -> Module:
    given = _Recurrent.of(op, operands)
    paths = ["input.weight", "input.bias", "hidden.weight", "output.weight", "output.bias"]
    if op.static:
        paths.insert(2, "static.weight")
    slots = tuple(Slot(path, (value,)) for path, value in zip(paths, given.weights, strict=True))
    inputs, *static = (weight.shape[1] for weight in given.drives)
    constructor = _constructor(uses, "RNN", given.bias, inputs, given.hidden.shape[1], *static)
    return Module(constructor, given.arguments, slots, given.static, results=2)


def _fits_lstm(op: ops.LSTM, *operands: Value) -> bool:
    given = _Recurrent.of(op, operands)
    learn_alike = len(set(map(multipliers, given.drives))) == 1
    return _fits_rnn(op, *operands) and _can_rearrange(op, given.weights) and learn_alike


@stateful(ops.LSTM, fits=_fits_lstm)
def _lstm(uses: Uses, op: ops.LSTM, *operands: Value) -> Module:
    given = _Recurrent.of(op, operands)
    slots = (
        Slot("cell.weight_ih", given.drives, _gates),
        Slot("cell.weight_hh", (given.hidden,), _gates),
        Slot("cell.bias_ih", (given.bias,), _gates),
        _zeros("cell.bias_hh", given.bias),
    )
    inputs = sum(weight.shape[1] for weight in given.drives)
    constructor = _constructor(uses, "LSTM", given.bias, inputs, given.hidden.shape[1])
    return Module(constructor, given.arguments, slots, given.static, results=3)


def _gates(*weights: Array) -> Array:
    """Joins an LSTM's weights side by side, with the gates in PyTorch's order."""
    i, f, o, g = np.split(np.concatenate(weights, -1), 4)
    return np.concatenate((i, f, g, o))
