"""Composites that scale, shift and normalise."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

from netc.ir.op import Op, Sensitivity, Trait
from netc.ir.ops.activation import Power, aligned
from netc.ir.ops.elementwise import Add, Sqrt
from netc.ir.ops.pooling import AvgPool
from netc.ir.ops.reduction import ReduceMean, ReduceSum
from netc.ir.ops.shape import Pad
from netc.ir.types import Ints, ShapeError, Tensor, agree, describe, expect_rank

if TYPE_CHECKING:
    from netc.ir.graph import Value


def _check_operands(x: Tensor, axis: int, operands: tuple[Tensor, ...]) -> Tensor:
    for operand in operands:
        if not agree(operand.shape, x.shape[axis : axis + operand.rank]):
            raise ShapeError(
                f"an operand of shape {describe(operand.shape)} does not match "
                f"{describe(x.shape)} from axis {axis}"
            )
    return x


def are_per_channel(x: Value, *operands: Value) -> bool:
    """Whether `x` has channels, and each operand is a stored vector."""
    return x.rank > 1 and all(each.is_stored and each.rank == 1 for each in operands)


@dataclass(frozen=True)
class Scale(Op):
    """`x * scale + bias`, where the others have the shape that `x` has from `axis` on."""

    axis: int

    traits = Trait.POINTWISE | Trait.ANY_FLOAT

    def infer(self, x: Tensor, *operands: Tensor) -> Tensor:
        return _check_operands(x, self.axis, operands)

    def decompose(self, x: Value, scale: Value, bias: Value | None = None) -> Value:
        y = x * aligned(scale, x, self.axis)
        return y if bias is None else Bias(self.axis)(y, bias)


@dataclass(frozen=True)
class Bias(Op):
    """`x + bias`, aligned as in `Scale`."""

    axis: int

    traits = Trait.POINTWISE | Trait.ANY_FLOAT

    def infer(self, x: Tensor, bias: Tensor) -> Tensor:
        return _check_operands(x, self.axis, (bias,))

    def decompose(self, x: Value, bias: Value) -> Value:
        return x + aligned(bias, x, self.axis)


@dataclass(frozen=True)
class BatchNorm(Op):
    """Normalises each channel by a stored `mean` and `variance`, then scales and shifts it."""

    eps: float
    momentum: float = 0.999  # the share of the old statistics that a training step keeps

    def infer(self, x: Tensor, *operands: Tensor) -> Tensor:
        return _check_operands(x, 1, operands)

    def decompose(self, x: Value, mean: Value, variance: Value, *affine: Value) -> Value:
        y = Scale(1)(Bias(1)(x, -mean), 1 / Sqrt()(variance + self.eps))
        return Scale(1)(y, *affine) if affine else y


@dataclass(frozen=True)
class Standardize(Op):
    """Normalises to zero mean and unit variance over `axes`, with `eps` inside the root."""

    axes: Ints
    eps: float

    def decompose(self, x: Value) -> Value:
        mean = ReduceMean(self.axes, keep=True)
        centred = x - mean(x)
        return centred / Sqrt()(mean(centred * centred) + self.eps)


@dataclass(frozen=True)
class MVN(Op):
    """Mean-variance normalisation over the axes from `axis` on, with `eps` outside the root."""

    axis: int
    eps: float
    normalize_variance: bool = True

    def decompose(self, x: Value) -> Value:
        mean = ReduceMean(tuple(range(self.axis, x.rank)), keep=True)
        centred = x - mean(x)
        if not self.normalize_variance:
            return centred
        return centred / (Sqrt()(mean(centred * centred)) + self.eps)


@dataclass(frozen=True)
class L2Normalize(Op):
    """x / sqrt(sum(x^2) + eps) over `axes`."""

    axes: Ints
    eps: float

    def decompose(self, x: Value) -> Value:
        return x / Sqrt()(ReduceSum(self.axes, keep=True)(x * x) + self.eps)


@dataclass(frozen=True)
class LRN(Op):
    """x * (k + alpha * mean(x^2))^-beta over `size` channels, with zeros past both ends."""

    size: int
    alpha: float
    beta: float
    k: float = 1.0

    @property
    def sensitivity(self) -> tuple[Sensitivity, ...]:
        return () if self.k >= 1 else (Sensitivity.ZEROS,)

    def infer(self, x: Tensor) -> Tensor:
        expect_rank(x.shape, 4)
        return x

    def decompose(self, x: Value) -> Value:
        half = self.size // 2
        squares = Pad(((half, half), (0, 0), (0, 0)))(x * x)
        energy = reduce(Add(), (squares.slice(1, i, i + x.shape[1]) for i in range(self.size)))
        return x * Power(-self.beta, self.alpha / self.size, self.k)(energy)


@dataclass(frozen=True)
class SpatialLRN(Op):
    """x * (1 + alpha * mean(x^2))^-beta over a zero-padded square of each channel."""

    size: int
    alpha: float
    beta: float

    sensitivity = ()  # the power's base is at least 1

    def decompose(self, x: Value) -> Value:
        pads = ((self.size // 2,) * 2,) * 2
        energy = AvgPool((self.size, self.size), (1, 1), pads)(x * x)
        return x * Power(-self.beta, self.alpha, 1.0)(energy)
