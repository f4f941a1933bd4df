"""Bilinear sampling at positions that the data decides."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING

from netc.ir.dims import Dim
from netc.ir.ops.elementwise import Add, Equal, Floor, Min, Where
from netc.ir.ops.indexing import Take
from netc.ir.types import DType

if TYPE_CHECKING:
    from netc.ir.graph import Value


def sample(x: Value, image: Value, column: Value, row: Value, *, fades: bool = False) -> Value:
    """`x` [N, C, H, W] between its pixels, as [A, C, B, D]. The positions broadcast to [A, B, D].

    A neighbour outside the map is the nearest pixel inside it, or 0 where the map `fades`.
    """
    batch, channels, height, width = x.shape
    pixels = x.transpose(0, 2, 3, 1).reshape(batch * height * width, channels)
    top = image.cast(DType.INT64) * height
    columns = _neighbours(column, width, fades)
    terms = []
    for i, down in _neighbours(row, height, fades):
        start = (top + i) * width
        for j, across in columns:
            weight = down * across
            found = Take(0)(pixels, (start + j).reshape(weight.type.size))
            terms.append(found * weight.reshape(weight.type.size, 1))
    return reduce(Add(), terms).reshape(*weight.shape, channels).transpose(0, 3, 1, 2)


def _neighbours(position: Value, extent: Dim, fades: bool) -> list[tuple[Value, Value]]:
    """The index and the weight of the pixel on either side."""
    low = Floor()(position)
    share = position - low
    found = []
    for index, weight in ((low, 1 - share), (low + 1, share)):
        inside = Min()(Where()(index > 0, index, 0), extent - 1)  # a NaN must not become an index
        if fades:
            weight = Where()(Equal()(inside, index), weight, 0)
        found.append((inside.cast(DType.INT64), weight))
    return found
