"""Composites that map each element by itself."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from netc.ir.op import Op, Sensitivity, Trait
from netc.ir.ops.elementwise import Abs, Exp, Log, Max, Min, Pow, Sigmoid, Sqrt, Tanh, Where
from netc.ir.ops.shape import Expand
from netc.ir.types import Array, Tensor, common, expect_shape

if TYPE_CHECKING:
    from netc.ir.graph import Value


class Activation(Op):
    traits = Trait.POINTWISE

    def infer(self, x: Tensor) -> Tensor:
        return x


class Identity(Activation):
    traits = Trait.MOVES | Trait.POINTWISE | Trait.ANY_FLOAT

    def decompose(self, x: Value) -> Value:
        return x


class StopGradient(Identity):
    """Passes values forward and no gradient back."""


@dataclass(frozen=True)
class Dropout(Identity):
    """The identity at inference. In training, survivors are divided by 1 - ratio."""

    ratio: float


@dataclass(frozen=True)
class ReLU(Activation):
    slope: float = 0.0

    traits = Trait.POINTWISE | Trait.CHEAP | Trait.ANY_FLOAT
    sensitivity = ()  # its two branches meet

    def decompose(self, x: Value) -> Value:
        return Where()(x > 0, x, self.slope * x) if self.slope else Max()(x, 0)


class PReLU(Op):
    """A ReLU whose `slope` is learned: a scalar, or one for each channel."""

    traits = Trait.POINTWISE | Trait.ANY_FLOAT
    sensitivity = ()  # its two branches meet

    def infer(self, x: Tensor, slope: Tensor) -> Tensor:
        if slope.rank:
            expect_shape(slope.shape, x.shape[1:2], "the slope")
        return x

    def decompose(self, x: Value, slope: Value) -> Value:
        return Where()(x > 0, x, aligned(slope, x, 1) * x)


@dataclass(frozen=True)
class ELU(Activation):
    alpha: float = 1.0

    traits = Trait.POINTWISE | Trait.ANY_FLOAT
    sensitivity = ()  # its two branches meet

    def decompose(self, x: Value) -> Value:
        return Where()(x > 0, x, self.alpha * (Exp()(Min()(x, 0)) - 1))


@dataclass(frozen=True)
class Clip(Activation):
    low: float = -math.inf
    high: float = math.inf

    traits = Trait.POINTWISE | Trait.ANY_FLOAT

    def decompose(self, x: Value) -> Value:
        return Min()(Max()(x, self.low), self.high)


class Softplus(Activation):
    """log(1 + e^x), without overflow."""

    traits = Trait.POINTWISE | Trait.ANY_FLOAT
    sensitivity = ()  # the logarithm's operand is at least 1

    def evaluate(self, x: Array) -> Array:
        return np.logaddexp(x, 0)

    def decompose(self, x: Value) -> Value:
        return ReLU()(x) + Log()(1 + Exp()(-Abs()(x)))


class LogSigmoid(Activation):
    """log(1 / (1 + e^-x)), without overflow."""

    def decompose(self, x: Value) -> Value:
        return -Softplus()(-x)


@dataclass(frozen=True)
class Swish(Activation):
    beta: float = 1.0

    traits = Trait.POINTWISE | Trait.ANY_FLOAT

    def decompose(self, x: Value) -> Value:
        return x * Sigmoid()(Power(scale=self.beta)(x))


class Mish(Activation):
    traits = Trait.POINTWISE | Trait.ANY_FLOAT

    def decompose(self, x: Value) -> Value:
        return x * Tanh()(Softplus()(x))


@dataclass(frozen=True)
class Threshold(Activation):
    """1 above the threshold, else 0."""

    threshold: float = 0.0

    sensitivity = (Sensitivity.ZEROS,)

    def decompose(self, x: Value) -> Value:
        return (x > self.threshold).cast(x.dtype)


@dataclass(frozen=True)
class Power(Activation):
    """(shift + scale * x) ^ power."""

    power: float = 1.0
    scale: float = 1.0
    shift: float = 0.0

    def decompose(self, x: Value) -> Value:
        if self.power == 0:
            return Expand(x.shape)(x.graph.constant(1, x.dtype))
        if self.scale != 1:
            x = x * self.scale
        if self.shift != 0:
            x = x + self.shift
        if self.power == 0.5:
            return Sqrt()(x)
        if self.power == 2:
            return x * x
        return x if self.power == 1 else Pow()(x, self.power)


@dataclass(frozen=True)
class WeightedSum(Op):
    """The sum of operands of one shape, each times its coefficient."""

    coefficients: tuple[float, ...]

    traits = Trait.POINTWISE | Trait.ANY_FLOAT

    def infer(self, first: Tensor, *others: Tensor) -> Tensor:
        return first.shaped(*reduce(common, (other.shape for other in others), first.shape))

    def decompose(self, first: Value, *others: Value) -> Value:
        result = Power(scale=self.coefficients[0])(first)
        for coefficient, x in zip(self.coefficients[1:], others, strict=True):
            result = result - x if coefficient == -1 else result + Power(scale=coefficient)(x)
        return result


def aligned(operand: Value, x: Value, axis: int) -> Value:
    """`operand` reshaped so that it broadcasts with its first axis at `axis` of `x`."""
    trailing = x.rank - axis - operand.rank if operand.rank else 0
    return operand.reshape(*operand.shape, *[1] * trailing)
