"""Sums, means and maxima over axes, and the softmaxes built from them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from netc.ir.op import Op, Trait
from netc.ir.ops.elementwise import Exp, Log
from netc.ir.types import Array, Ints, Tensor

if TYPE_CHECKING:
    from netc.ir.graph import Value


@dataclass(frozen=True)
class Reduce(Op):
    """A reduction over `axes`, of which there is at least one. With `keep`, they stay as 1."""

    axes: Ints
    keep: bool = False

    def infer(self, x: Tensor) -> Tensor:
        kept = [
            (axis, dim) for axis, dim in enumerate(x.shape) if self.keep or axis not in self.axes
        ]
        return x.shaped(*(1 if axis in self.axes else dim for axis, dim in kept))


class ReduceSum(Reduce):
    def evaluate(self, x: Array) -> Array:
        # NumPy adds pairwise only along the last axis in memory, and drifts along the others.
        wide = np.float64 if Tensor.of(x).dtype.is_float else None
        return np.asarray(x.sum(self.axes, wide, keepdims=self.keep), x.dtype)


class ReduceMean(Reduce):
    traits = Trait.ANY_FLOAT

    def evaluate(self, x: Array) -> Array:
        return np.asarray(x.mean(self.axes, np.float64, keepdims=self.keep), x.dtype)


class ReduceMax(Reduce):
    def evaluate(self, x: Array) -> Array:
        return np.asarray(x.max(self.axes, keepdims=self.keep))


@dataclass(frozen=True)
class Softmax(Op):
    axis: int

    traits = Trait.ANY_FLOAT
    sensitivity = ()  # the sum is at least 1

    def infer(self, x: Tensor) -> Tensor:
        return x

    def decompose(self, x: Value) -> Value:
        powers = Exp()(x - ReduceMax((self.axis,), keep=True)(x))
        return powers / ReduceSum((self.axis,), keep=True)(powers)


@dataclass(frozen=True)
class LogSoftmax(Op):
    axis: int

    sensitivity = ()  # the sum is at least 1

    def decompose(self, x: Value) -> Value:
        shifted = x - ReduceMax((self.axis,), keep=True)(x)
        return shifted - Log()(ReduceSum((self.axis,), keep=True)(Exp()(shifted)))


def total(x: Value) -> Value:
    """The sum of all elements, as a scalar."""
    return ReduceSum(tuple(range(x.rank)))(x) if x.rank else x
