"""Primitives that select by position or by rank. Indices are int64."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from netc.ir.dims import Dim, falls_short
from netc.ir.op import Op, Sensitivity, Trait
from netc.ir.types import Array, DType, ShapeError, Tensor, expect_rank, expect_shape


@dataclass(frozen=True)
class Take(Op):
    """Replaces `axis` of `x` by the axes of `indices`."""

    axis: int

    traits = Trait.FREE | Trait.ANY_FLOAT

    def infer(self, x: Tensor, indices: Tensor) -> Tensor:
        return x.shaped(*x.shape[: self.axis], *indices.shape, *x.shape[self.axis + 1 :])

    def evaluate(self, x: Array, indices: Array) -> Array:
        return np.take(x, indices, self.axis)


class Gather(Op):
    """`y[..., i] = x[..., indices[..., i]]`."""

    traits = Trait.FREE

    def infer(self, x: Tensor, indices: Tensor) -> Tensor:
        expect_shape(indices.shape[:-1], x.shape[:-1], "the index")
        return x.shaped(*indices.shape)

    def evaluate(self, x: Array, indices: Array) -> Array:
        return np.take_along_axis(x, indices, -1)


class Scatter(Op):
    """`x` with `x[..., indices[..., i]] = updates[..., i]`. Of two writes, the later stays."""

    traits = Trait.FREE

    def infer(self, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        expect_shape(indices.shape, updates.shape, "the index")
        return x

    def evaluate(self, x: Array, indices: Array, updates: Array) -> Array:
        result = x.copy()
        np.put_along_axis(result, indices, updates, -1)
        return result


@dataclass(frozen=True)
class TopK(Op):
    """The `k` largest along the last axis and their indices, descending. Ties keep their order."""

    k: Dim

    sensitivity = (Sensitivity.TIES,)

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if falls_short(x.shape[-1], self.k):
            raise ShapeError(f"there are only {x.shape[-1]} values to take the top {self.k} of")
        values = x.resized(x.rank - 1, self.k)
        return values, Tensor(DType.INT64, values.shape)

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        indices = np.argsort(-x, axis=-1, kind="stable")[..., slice(self.k)]
        return np.take_along_axis(x, indices, -1), indices


@dataclass(frozen=True)
class NonZero(Op):
    """The positions at which a 1-D mask holds. The data decides the symbol `count`."""

    count: Dim

    traits = Trait.BRANCHES

    def infer(self, mask: Tensor) -> Tensor:
        expect_rank(mask.shape, 1, "the mask")
        return Tensor(DType.INT64, (self.count,))

    def evaluate(self, mask: Array) -> Array:
        return np.flatnonzero(mask)


@dataclass(frozen=True)
class NonMaxSuppression(Op):
    """Which of `boxes` [G, K, 4] survive, as a mask [G, K]. Each of the G sets stands alone.

    Boxes are (x1, y1, x2, y2) with x1 <= x2 and y1 <= y2, best first. Going through the
    `candidates` in order, a box is kept unless its IoU with a kept one exceeds `threshold`,
    until `limit` are kept.
    """

    threshold: float
    limit: int | None = None

    traits = Trait.BRANCHES

    def infer(self, boxes: Tensor, candidates: Tensor) -> Tensor:
        expect_shape(boxes.shape, (*candidates.shape, 4), "the list of boxes")
        return candidates

    def evaluate(self, boxes: Array, candidates: Array) -> Array:
        kept = np.zeros_like(candidates)
        for corners, waiting, mask in zip(boxes, candidates, kept, strict=True):
            low, high = corners[:, :2], corners[:, 2:]
            areas = (high - low).prod(-1)
            queue = np.flatnonzero(waiting)
            for _ in range(queue.size if self.limit is None else self.limit):
                if not queue.size:
                    break
                best, queue = queue[0], queue[1:]
                mask[best] = True
                sides = np.minimum(high[queue], high[best]) - np.maximum(low[queue], low[best])
                shared = np.maximum(sides, 0).prod(-1)
                overlap = shared / (areas[queue] + areas[best] - shared)
                queue = queue[~(overlap > np.float32(self.threshold))]
        return kept
