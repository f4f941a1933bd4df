"""Folds the scales of each `Quantize` into the arithmetic ahead of it.

An integer layer is then left with one product and one sum for each element, and one more of each
for a residual. A ReLU costs nothing where the rounding to 8 bits already clips at its zero.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from netc.ir import Array, DType, Graph, Node, Op, Value, ops
from netc.ir.ops.quantization import LEVELS
from netc.ir.types import FLT_MAX
from netc.passes.context import Context
from netc.passes.rewriter import apply, rewrite
from netc.passes.schedule.kernels import extended
from netc.passes.simplify.affine import Affine

_ZERO = np.zeros(())


class _Sum(NamedTuple):
    """The sum of `offset` and of each value times its gain. All broadcast over the channels."""

    terms: tuple[tuple[Value, Array], ...]
    offset: Array = _ZERO

    def __add__(self, other: _Sum) -> _Sum:  # type: ignore[override]
        return _Sum(self.terms + other.terms, self.offset + other.offset)

    def shifted(self, offset: Array) -> _Sum:
        return self._replace(offset=self.offset + offset)


def run(graph: Graph, context: Context) -> bool:
    return apply(graph, context, fold_into_quantize)


@rewrite(ops.Quantize)
def fold_into_quantize(node: Node[ops.Quantize], context: Context) -> Value | None:
    """quantize(relu(a * x + b), s, 0) = saturate((a / s) * x + b / s), and the like."""
    x, scale, zero = node.inputs
    gain, offset = 1 / scale.array.astype(float), zero.array.astype(float)
    if len(x.users) == 1 and _is_clipped_anyway(x.node.op, gain, offset):
        x = x.node.inputs[0]
    return ops.Saturate()(_emit(_expand(x, gain).shifted(offset)))


def _is_clipped_anyway(op: Op, gain: Array, offset: Array) -> bool:
    if op == ops.ReLU():
        return not offset.any()
    if not isinstance(op, ops.Clip):
        return False
    low, high = (np.rint(bound * gain + offset) for bound in (op.low, op.high))
    return bool((low <= 0).all() and (high >= LEVELS).all())


def _expand(value: Value, gain: Array) -> _Sum:
    """`value * gain`, with the linear ops multiplied out that nothing else reads."""
    whole = _Sum(((value, gain),))
    found = _expand_op(value.node, gain) if len(value.users) == 1 else None
    if found is None or any(x.shape != value.shape for x, _ in found.terms):
        return whole
    numbers = (found.offset, *(each for _, each in found.terms))
    return found if all((np.abs(each) <= FLT_MAX).all() for each in numbers) else whole


def _expand_op(node: Node[Op], gain: Array) -> _Sum | None:
    if not node.inputs or node.inputs[0].is_stored:
        return None
    x, *others = node.inputs
    if (affine := Affine.of(node)) and affine.axis in (None, 1):
        scale, shift = (each.reshape(-1, *[1] * (x.rank - 2)) for each in affine[:2])
        return _expand(x, gain * scale).shifted(gain * shift)
    numbers = [y.array.astype(float) for y in others if _is_per_channel(y, x)]
    match node.op, numbers:
        case ops.Dequantize(), [scale, zero]:
            return _Sum(((x, gain * scale),), -gain * scale * zero)
        case ops.Mul(), [factor]:
            return _expand(x, gain * factor)
        case ops.Add(), [term]:
            return _expand(x, gain).shifted(gain * term)
        case ops.Sub(), [term]:
            return _expand(x, gain).shifted(-gain * term)
        case ops.Add(), [] if not others[0].is_stored:
            return _expand(x, gain) + _expand(others[0], gain)
    return None


def _is_per_channel(operand: Value, x: Value) -> bool:
    return operand.is_constant and operand.type.size == extended(operand, x.rank)[1]


def _emit(total: _Sum) -> Value:
    """The offset joins the term that a kernel has in its registers, where it is the bias."""
    first, *others = sorted(total.terms, key=lambda term: term[0].dtype == DType.UINT8)
    result = _scaled(*first)
    if total.offset.any():
        result = result + total.offset.astype(np.float32)
    for term in others:
        result = result + _scaled(*term)
    return result


def _scaled(value: Value, gain: Array) -> Value:
    node = value.node
    if isinstance(node.op, ops.ReLU | ops.PReLU) and len(value.users) == 1 and (gain > 0).all():
        return node.op(_emit(_expand(node.inputs[0], gain)), *node.inputs[1:])
    return value.cast(DType.FLOAT32) * gain.astype(np.float32)
