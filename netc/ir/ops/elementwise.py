"""Primitives that work element by element, with NumPy's broadcasting."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from netc.ir.op import Op, Sensitivity, Trait
from netc.ir.types import Array, DType, ShapeError, Tensor, broadcast


class Elementwise(Op):
    function: ClassVar[Callable[..., Array]]

    traits = Trait.POINTWISE

    def infer(self, first: Tensor, *others: Tensor) -> Tensor:
        if any(other.dtype != first.dtype for other in others):
            raise ShapeError(f"{self.kind} mixes {first.dtype} and {others[0].dtype}")
        return first.shaped(*broadcast(first.shape, *(other.shape for other in others)))

    def evaluate(self, *operands: Array) -> Array:
        return type(self).function(*operands)


class Add(Elementwise):
    function = np.add
    traits = Trait.POINTWISE | Trait.CHEAP | Trait.ANY_FLOAT


class Sub(Elementwise):
    function = np.subtract
    traits = Trait.POINTWISE | Trait.CHEAP


class Mul(Elementwise):
    function = np.multiply
    traits = Trait.POINTWISE | Trait.CHEAP | Trait.ANY_FLOAT


class Div(Elementwise):
    """Division of floats."""

    function = np.divide
    sensitivity = (Sensitivity.NONE, Sensitivity.ZEROS)


class Pow(Elementwise):
    function = np.power
    sensitivity = (Sensitivity.ZEROS,)


class Max(Elementwise):
    function = np.maximum
    traits = Trait.POINTWISE | Trait.CHEAP | Trait.ANY_FLOAT


class Min(Elementwise):
    function = np.minimum
    traits = Trait.POINTWISE | Trait.CHEAP


class Neg(Elementwise):
    function = np.negative


class Abs(Elementwise):
    function = np.abs
    traits = Trait.POINTWISE | Trait.ANY_FLOAT


class Exp(Elementwise):
    function = np.exp


class Log(Elementwise):
    function = np.log
    sensitivity = (Sensitivity.ZEROS,)


class Sqrt(Elementwise):
    function = np.sqrt
    sensitivity = (Sensitivity.ZEROS,)


class Floor(Elementwise):
    function = np.floor
    sensitivity = (Sensitivity.TIES,)


class Tanh(Elementwise):
    function = np.tanh
    traits = Trait.POINTWISE | Trait.ANY_FLOAT


class Sigmoid(Elementwise):
    traits = Trait.POINTWISE | Trait.ANY_FLOAT

    def evaluate(self, *operands: Array) -> Array:
        (x,) = operands
        return np.asarray(1 / (1 + np.exp(-x)), x.dtype)


class And(Elementwise):
    function = np.logical_and


class Or(Elementwise):
    function = np.logical_or


class Not(Elementwise):
    function = np.logical_not


class Comparison(Elementwise):
    sensitivity = (Sensitivity.TIES, Sensitivity.TIES)

    def infer(self, a: Tensor, b: Tensor) -> Tensor:  # type: ignore[override]
        return Tensor(DType.BOOL, super().infer(a, b).shape)


class Greater(Comparison):
    function = np.greater
    traits = Trait.POINTWISE | Trait.CHEAP


class Equal(Comparison):
    function = np.equal


class Where(Elementwise):
    """`a` where `condition` holds, else `b`."""

    function = np.where
    traits = Trait.POINTWISE | Trait.CHEAP

    def infer(self, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:  # type: ignore[override]
        return super().infer(a, b, Tensor(a.dtype, condition.shape))


@dataclass(frozen=True)
class Cast(Op):
    """Converts to `dtype`. A float becomes an integer without its fraction, as in Caffe."""

    dtype: DType

    traits = Trait.FREE | Trait.POINTWISE | Trait.CHEAP

    @property
    def sensitivity(self) -> tuple[Sensitivity, ...]:
        return () if self.dtype.is_float else (Sensitivity.TIES,)

    def infer(self, x: Tensor) -> Tensor:
        return Tensor(self.dtype, x.shape)

    def evaluate(self, x: Array) -> Array:
        return x.astype(self.dtype.numpy)
