"""8-bit activations and weights.

An activation is uint8 and stands for `(q - zero) * scale`. A weight is int8, from -127 to 127.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from netc.ir.op import Op, Trait
from netc.ir.ops.linear import Conv, Linear
from netc.ir.types import Array, DType, ShapeError, Tensor, broadcast, expect_shape

if TYPE_CHECKING:
    from netc.ir.graph import Value

LEVELS = 255  # the largest activation
MAX_WEIGHT = 127


class Saturate(Op):
    """Rounds floats to uint8: half to even, clipped to 0..255, and NaN to 0."""

    traits = Trait.POINTWISE | Trait.CHEAP

    def infer(self, x: Tensor) -> Tensor:
        return Tensor(DType.UINT8, x.shape)

    def evaluate(self, x: Array) -> Array:
        return np.asarray(np.rint(np.minimum(np.fmax(x, 0), LEVELS)), np.uint8)


class Quantize(Op):
    """The uint8 nearest to `x`. The float32 `scale` and the uint8 `zero` broadcast."""

    traits = Trait.POINTWISE

    def infer(self, x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        return Tensor(DType.UINT8, broadcast(x.shape, scale.shape, zero.shape))

    def decompose(self, x: Value, scale: Value, zero: Value) -> Value:
        return Saturate()(x * (1 / _floats(scale)) + _floats(zero))


class Dequantize(Op):
    """The float32 that `q` stands for."""

    traits = Trait.POINTWISE

    def infer(self, q: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        return Tensor(DType.FLOAT32, broadcast(q.shape, scale.shape, zero.shape))

    def decompose(self, q: Value, scale: Value, zero: Value) -> Value:
        return (q.cast(DType.FLOAT32) - _floats(zero)) * scale


class IntegerConv(Conv):
    """The exact sums of `(q - zero) * weight`, rounded once to float32. Padding adds nothing.

    `zero` has an element for each channel of `q`.
    """

    def infer(self, q: Tensor, weight: Tensor, zero: Tensor) -> Tensor:  # type: ignore[override]
        _check_operands(q, weight, zero, 1)
        return Tensor(DType.FLOAT32, super().infer(q, weight).shape)

    def evaluate(self, q: Array, weight: Array, zero: Array) -> Array:  # type: ignore[override]
        weight = _exact_floats(weight)
        centred = q - zero.astype(weight.dtype).reshape(-1, *[1] * (q.ndim - 2))
        return np.asarray(super().evaluate(centred, weight), np.float32)


class IntegerLinear(Linear):
    """As `IntegerConv`, with an element of `zero` for each feature. It is a primitive."""

    def infer(self, q: Tensor, weight: Tensor, zero: Tensor) -> Tensor:  # type: ignore[override]
        _check_operands(q, weight, zero, -1)
        return Tensor(DType.FLOAT32, super().infer(q, weight).shape)

    def evaluate(self, q: Array, weight: Array, zero: Array) -> Array:
        weight = _exact_floats(weight)
        return np.asarray((q - zero.astype(weight.dtype)) @ weight.T, np.float32)

    def decompose(self, q: Value, weight: Value, zero: Value) -> None:  # type: ignore[override]
        return None


def largest_sum(weight: Array) -> int:
    """A bound on the magnitude of each sum, and partial sum, that these int8 filters can give."""
    return LEVELS * int(np.abs(weight).reshape(len(weight), -1).sum(1).max())


def _exact_floats(weight: Array) -> Array:
    """The weights in the narrowest float that holds their sums, since BLAS has no integers."""
    return weight.astype(np.float32 if largest_sum(weight) <= 2**24 else np.float64)


def _floats(x: Value) -> Value | Array:
    return x.array.astype(np.float32) if x.is_stored else x.cast(DType.FLOAT32)


def _check_operands(q: Tensor, weight: Tensor, zero: Tensor, axis: int) -> None:
    if (q.dtype, weight.dtype, zero.dtype) != (DType.UINT8, DType.INT8, DType.UINT8):
        raise ShapeError(f"an integer layer cannot take {q}, {weight} and {zero}")
    expect_shape(zero.shape, (q.shape[axis],), "the zero points")
