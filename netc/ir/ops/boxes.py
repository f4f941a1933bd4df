"""Box arithmetic that SSD and Faster R-CNN share. A box is the last axis: x1, y1, x2, y2."""

from __future__ import annotations

from typing import TYPE_CHECKING

from netc.ir.dims import Dim
from netc.ir.ops.elementwise import Abs, Max, Min
from netc.ir.ops.indexing import Gather
from netc.ir.ops.shape import Concat, Expand
from netc.ir.types import FLT_MIN

if TYPE_CHECKING:
    from netc.ir.graph import Value


def halves(boxes: Value) -> tuple[Value, Value]:
    return boxes.slice(-1, 0, 2), boxes.slice(-1, 2, 4)


def joined(*parts: Value) -> Value:
    return Concat(parts[0].rank - 1)(*parts)


def area(sides: Value) -> Value:
    return sides.slice(-1, 0, 1) * sides.slice(-1, 1, 2)


def overlap(a: Value, b: Value) -> Value:
    """Intersection over union, with a last axis of 1."""
    (a_low, a_high), (b_low, b_high) = halves(a), halves(b)
    shared = area(Max()(Min()(a_high, b_high) - Max()(a_low, b_low), 0))
    return shared / Max()(Abs()(area(a_high - a_low) + area(b_high - b_low) - shared), FLT_MIN)


def select(boxes: Value, indices: Value) -> Value:
    """`boxes` [G, P, 4] at `indices` [G, K], as [G, K, 4]."""
    sets, count = indices.shape
    each = Expand((sets, 4, count))(indices.reshape(sets, 1, count))
    return Gather()(boxes.transpose(0, 2, 1), each).transpose(0, 2, 1)


def grid(x: Value, y: Value) -> Value:
    """Every (x, y, x, y), row by row, as [H * W, 1, 4]."""
    (width,), (height,) = x.shape, y.shape
    spread = Expand((height, width, 1))
    x, y = spread(x.reshape(1, width, 1)), spread(y.reshape(height, 1, 1))
    return joined(x, y, x, y).reshape(height * width, 1, 4)


def at_most(count: Dim, limit: int | None) -> Dim:
    """min(count, limit), for a count that may be symbolic."""
    if limit is None:
        return count
    if isinstance(count, int):
        return min(count, limit)
    # Expressions have no `min`, but this quotient is 1 under the limit and 0 from there on.
    under = 1 // (count // limit + 1)
    return limit + under * (count - limit)
