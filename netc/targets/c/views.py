"""Tensors as strides over memory, so that a transpose, a slice or a broadcast moves nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from netc.ir import Dim, Node, Op, Shape, Value, ops
from netc.ir.dims import product
from netc.passes.schedule.layout import Rows


class Scratch(NamedTuple):
    """A slot of its own, outside the arena."""

    slot: int
    element: str


class Given(NamedTuple):
    """The caller's memory for an input."""

    position: int
    element: str = "float"


class View(NamedTuple):
    home: Value | Scratch | Given
    shape: Shape
    strides: Shape  # in elements
    offset: Dim = 0

    @classmethod
    def dense(cls, home: Value | Scratch | Given, shape: Shape) -> View:
        return cls(home, shape, tuple(product(shape[axis + 1 :]) for axis in range(len(shape))))

    @classmethod
    def channels_last(cls, value: Value, rows: Rows) -> View:
        batch, channels, *extents = value.shape
        image, *steps = View.dense(value, (batch, *extents, rows.stride)).strides[:-1]
        return cls(value, (batch, channels, *extents), (image, 1, *steps), rows.first)

    @property
    def is_dense(self) -> bool:
        wanted = View.dense(self.home, self.shape).strides
        return all(
            n == 1 or a == b for n, a, b in zip(self.shape, self.strides, wanted, strict=True)
        )

    def over(self, shape: Shape, strides: Sequence[Dim]) -> View:
        return self._replace(shape=shape, strides=tuple(strides))

    def transposed(self, order: Sequence[int]) -> View:
        return self.over(tuple(self.shape[i] for i in order), [self.strides[i] for i in order])

    def sliced(self, axis: int, start: Dim, extent: Dim, step: int = 1) -> View:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = extent, strides[axis] * step
        offset = self.offset + start * self.strides[axis]
        return View(self.home, tuple(shape), tuple(strides), offset)

    def broadcast(self, shape: Shape) -> View:
        own = [0 if n == 1 else stride for n, stride in zip(self.shape, self.strides, strict=True)]
        return self.over(shape, [0] * (len(shape) - len(own)) + own)

    def reshaped(self, shape: Shape) -> View | None:
        """None where an axis of the new shape would run across a gap in memory."""
        if self.is_dense:
            return View.dense(self.home, shape)._replace(offset=self.offset)
        runs = self._runs()
        strides: list[Dim] = []
        covered: Dim = 1
        for extent in reversed(shape):
            if extent != 1 and not runs:
                return None
            strides.append(runs[-1][1] * covered if runs else 0)
            covered = covered * extent
            if runs and covered == runs[-1][0]:
                runs.pop()
                covered = 1
        return None if runs else self.over(shape, strides[::-1])

    def _runs(self) -> list[tuple[Dim, Dim]]:
        """The (extent, stride) of each run of axes that is evenly spaced as a whole."""
        runs: list[tuple[Dim, Dim]] = []
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if extent == 1:
                continue
            if runs and runs[-1][1] == extent * stride:
                extent = extent * runs.pop()[0]
            runs.append((extent, stride))
        return runs


def moved(node: Node[Op], x: View) -> View | None:
    """The node's result as another view of its operand, if it is one."""
    shape = node.outputs[0].shape
    match op := node.op:
        case ops.Identity():
            return x
        case ops.Transpose():
            return x.transposed(op.order)
        case ops.Slice():
            return x.sliced(op.axis, op.start, shape[op.axis], op.step)
        case ops.Expand():
            return x.broadcast(shape)
        case ops.Reshape():
            return x.reshaped(shape)
    return None
