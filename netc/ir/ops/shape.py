"""Primitives that move data without arithmetic. Axes are never negative."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

import numpy as np

from netc.ir.dims import Dim, Shape, ceil_div, differ, falls_short, product
from netc.ir.op import Op, Trait
from netc.ir.types import Array, Ints, ShapeError, Tensor, agree, broadcast, common, describe


@dataclass(frozen=True)
class Reshape(Op):
    shape: Shape

    traits = Trait.MOVES | Trait.ANY_FLOAT

    def infer(self, x: Tensor) -> Tensor:
        if differ(x.size, product(self.shape)):
            raise ShapeError(f"{describe(x.shape)} cannot be reshaped to {describe(self.shape)}")
        return x.shaped(*self.shape)

    def evaluate(self, x: Array) -> Array:
        return x.reshape(cast("Ints", self.shape))


@dataclass(frozen=True)
class Transpose(Op):
    """Permutes the axes: axis i of the result is axis `order[i]` of the operand."""

    order: Ints

    traits = Trait.MOVES | Trait.ANY_FLOAT

    def infer(self, x: Tensor) -> Tensor:
        if sorted(self.order) != list(range(x.rank)):
            raise ShapeError(f"{list(self.order)} is not an order of {x.rank} axes")
        return x.shaped(*(x.shape[axis] for axis in self.order))

    def evaluate(self, x: Array) -> Array:
        return x.transpose(self.order)


@dataclass(frozen=True)
class Expand(Op):
    """Broadcasts to `shape`."""

    shape: Shape

    traits = Trait.MOVES

    def infer(self, x: Tensor) -> Tensor:
        return x.shaped(*common(self.shape, broadcast(x.shape, self.shape)))

    def evaluate(self, x: Array) -> Array:
        return np.broadcast_to(x, cast("Ints", self.shape))


@dataclass(frozen=True)
class Concat(Op):
    axis: int

    traits = Trait.MOVES | Trait.ANY_FLOAT

    def infer(self, first: Tensor, *others: Tensor) -> Tensor:
        rest, total = first.resized(self.axis, 0).shape, first.shape[self.axis]
        for other in others:
            if other.rank != first.rank or not agree(rest, other.resized(self.axis, 0).shape):
                shapes = f"{describe(first.shape)} and {describe(other.shape)}"
                raise ShapeError(
                    f"the inputs may differ only on axis {self.axis}, but are {shapes}"
                )
            rest = common(rest, other.resized(self.axis, 0).shape)
            total = total + other.shape[self.axis]
        return first.shaped(*rest).resized(self.axis, total)

    def evaluate(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)


@dataclass(frozen=True)
class Slice(Op):
    """`x[start:stop:step]` along one axis, with 0 <= start <= stop <= extent."""

    axis: int
    start: Dim
    stop: Dim
    step: int = 1

    traits = Trait.MOVES | Trait.ANY_FLOAT

    def infer(self, x: Tensor) -> Tensor:
        extent = x.shape[self.axis]
        if any(map(falls_short, (self.start, self.stop, extent), (0, self.start, self.stop))):
            raise ShapeError(
                f"the range {self.start} to {self.stop} does not fit axis {self.axis} "
                f"of {describe(x.shape)}"
            )
        return x.resized(self.axis, ceil_div(self.stop - self.start, self.step))

    def evaluate(self, x: Array) -> Array:
        return x[(slice(None),) * self.axis + (slice(self.start, self.stop, self.step),)]


@dataclass(frozen=True)
class Pad(Op):
    """Adds `value` before and after each of the last `len(pads)` axes."""

    pads: tuple[tuple[Dim, Dim], ...]
    value: float = 0.0

    traits = Trait.FREE | Trait.ANY_FLOAT

    def all_pads(self, rank: int) -> tuple[tuple[Dim, Dim], ...]:
        return ((0, 0),) * (rank - len(self.pads)) + self.pads

    def infer(self, x: Tensor) -> Tensor:
        axes = zip(x.shape, self.all_pads(x.rank), strict=True)
        return x.shaped(*(before + extent + after for extent, (before, after) in axes))

    def evaluate(self, x: Array) -> Array:
        return np.pad(x, np.array(self.all_pads(x.ndim)), constant_values=self.value)
