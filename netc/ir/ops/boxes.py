"""Box arithmetic that the detectors share. A box is the last axis: x1, y1, x2, y2."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, TypeAlias

from netc.ir.dims import Dim
from netc.ir.ops.elementwise import Abs, Equal, Max, Min
from netc.ir.ops.indexing import Gather, NonZero, Take, TopK
from netc.ir.ops.reduction import total
from netc.ir.ops.shape import Concat, Expand
from netc.ir.types import FLT_MIN, DType

if TYPE_CHECKING:
    from netc.ir.graph import Value

# What an intersection is divided by: the union, the smaller box, or the box that was kept.
Overlap: TypeAlias = Literal["IOU", "IOMU", "IOFU"]


def halves(boxes: Value) -> tuple[Value, Value]:
    return boxes.slice(-1, 0, 2), boxes.slice(-1, 2, 4)


def joined(*parts: Value) -> Value:
    return Concat(parts[0].rank - 1)(*parts)


def corners(boxes: Value) -> Value:
    """Converts boxes from centre x, centre y, width and height to corners."""
    centre, size = halves(boxes)
    return joined(centre - size * 0.5, centre + size * 0.5)


def area(sides: Value) -> Value:
    return sides.slice(-1, 0, 1) * sides.slice(-1, 1, 2)


def overlap(boxes: Value, kept: Value, measure: Overlap = "IOU") -> Value:
    """The share that `boxes` have in common with `kept`, with a last axis of 1."""
    (low, high), (kept_low, kept_high) = halves(boxes), halves(kept)
    shared = area(Max()(Min()(high, kept_high) - Max()(low, kept_low), 0))
    if measure == "IOU":
        whole = Abs()(area(high - low) + area(kept_high - kept_low) - shared)
    elif measure == "IOMU":
        whole = Min()(area(high - low), area(kept_high - kept_low))
    else:
        whole = area(kept_high - kept_low)
    return shared / Max()(whole, FLT_MIN)


def suppress_in_steps(
    boxes: Value, candidates: Value, thresholds: Iterable[float], measure: Overlap = "IOU"
) -> tuple[Value, Value, Value]:
    """Unrolled non-maximum suppression, which keeps one more box for each of `thresholds`.

    Gives 1 for each kept box, the candidates that come after the last, and each box's largest
    overlap with a kept one.
    """
    sets, k = candidates.shape
    places = boxes.graph.arange(k)
    kept = worst = Expand((sets, k))(boxes.graph.constant(0))
    for threshold in thresholds:
        eligible = candidates & ~(worst > threshold)
        found, first = TopK(1).apply(eligible.cast(DType.FLOAT32))
        kept = kept + Equal()(places, first.cast(DType.FLOAT32)).cast(DType.FLOAT32) * found
        worst = Max()(worst, overlap(boxes, select(boxes, first), measure).reshape(sets, k))
        candidates = eligible & (places > first.cast(DType.FLOAT32))
    return kept, candidates, worst


def kept_rows(table: Value, kept: Value, placeholders: Value, count: Dim) -> Value:
    """The `count` rows of `table` at which `kept` is 1, or `placeholders` where there are none."""
    nothing = Expand(placeholders.shape[:1])(total(kept)) < 0.5
    rows = NonZero(count)(Concat(0)(kept.reshape(kept.type.size) > 0.5, nothing))
    return Take(0)(Concat(0)(table, placeholders), rows)


def no_detections(images: Value) -> Value:
    """SSD's placeholders: for each of `images` [N], its number and six times -1."""
    (batch,) = images.shape
    return joined(images.reshape(batch, 1), Expand((batch, 6))(images.graph.constant(-1)))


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
