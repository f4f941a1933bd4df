"""The layers of FlowNet, PWC-Net and LiteFlowNet that compare and move images."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from netc.ir.op import Op
from netc.ir.ops.elementwise import Where
from netc.ir.ops.indexing import Take
from netc.ir.ops.pooling import AvgPool
from netc.ir.ops.reduction import ReduceMean
from netc.ir.ops.sampling import sample
from netc.ir.ops.shape import Concat, Pad
from netc.ir.ops.windows import positions
from netc.ir.types import DType, Tensor, common, expect_rank, expect_shape

if TYPE_CHECKING:
    from netc.ir.graph import Value


@dataclass(frozen=True)
class Correlation(Op):
    """The mean product of each patch of `a` with the patches of `b` around it, row by row.

    Those of `b` lie every `spacing` pixels, up to `reach` away. Both are padded with zeros.
    """

    kernel: int
    stride: int
    pad: int
    reach: int
    spacing: int

    @property
    def _moves(self) -> range:
        """Where the patches of `b` start, counted from `reach` before that of `a`."""
        return range(self.reach % self.spacing, 2 * self.reach + 1, self.spacing)

    def infer(self, a: Tensor, b: Tensor) -> Tensor:
        expect_rank(a.shape, 4)
        batch, _, *extents = common(a.shape, b.shape)
        window = self.kernel + 2 * self.reach
        steps = (positions(extent + 2 * self.pad, window, self.stride) for extent in extents)
        return a.shaped(batch, len(self._moves) ** 2, *steps)

    def decompose(self, a: Value, b: Value) -> Value:
        graph, moves, margin = a.graph, self._moves, self.pad - self.reach
        batch, channels, height, width = a.shape
        height, width = height + 2 * margin, width + 2 * margin
        if margin > 0:
            a = Pad(((margin, margin),) * 2)(a)
        elif margin < 0:
            a = a.slice(2, -margin, height - margin).slice(3, -margin, width - margin)
        if self.pad:
            b = Pad(((self.pad, self.pad),) * 2)(b)

        # One row of moves at a time, so that neither the nodes nor the memory grow with its square.
        columns = graph.arange(width, DType.INT64) + np.reshape(moves, (-1, 1))
        b = Take(3)(b, columns.reshape(len(moves) * width))
        b = b.reshape(batch, channels, b.shape[2], len(moves), width)
        a = a.reshape(batch, channels, height, 1, width)
        rows = (ReduceMean((1,))(a * b.slice(2, move, move + height)) for move in moves)
        products = Concat(2)(*rows).transpose(0, 2, 1, 3)
        if (self.kernel, self.stride) == (1, 1):
            return products
        return AvgPool((self.kernel,) * 2, (self.stride,) * 2, ((0, 0),) * 2)(products)


@dataclass(frozen=True)
class Warp(Op):
    """Samples `x` [N, C, H, W] where `flow` [N, 2, H, W] points, column first.

    | `edge` | `flow` holds | Outside the map |
    |---|---|---|
    | `pixel` | moves | `fill`, from a whole pixel past the last centre |
    | `centre` | moves | `fill`, right after the last centre |
    | `fade` | positions | each neighbour counts as 0 |
    """

    edge: Literal["pixel", "centre", "fade"]
    fill: float = 0.0

    index_operands = (1,)
    sensitivity = ()  # it rounds only to interpolate

    def infer(self, x: Tensor, flow: Tensor) -> Tensor:
        expect_rank(x.shape, 4)
        expect_shape(flow.shape, x.resized(1, 2).shape, "the flow")
        return x

    def decompose(self, x: Value, flow: Value) -> Value:
        graph, (batch, _, height, width) = x.graph, x.shape
        column, row = (flow.slice(1, i, i + 1).reshape(batch, height, width) for i in (0, 1))
        images = graph.arange(batch, DType.INT64).reshape(batch, 1, 1)
        if self.edge == "fade":
            return sample(x, images, column, row, fades=True)
        column, row = column + graph.arange(width), row + graph.arange(height).reshape(height, 1)
        inside = (column < width) & (row < height) & ~(column < 0) & ~(row < 0)
        if self.edge == "centre":
            inside = inside & ~(column > width - 1) & ~(row > height - 1)
        warped = sample(x, images, column, row)
        return Where()(inside.reshape(batch, 1, height, width), warped, self.fill)
