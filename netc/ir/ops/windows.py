"""The geometry of a sliding window, shared by convolution, pooling and im2col."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any, TypeAlias

from numpy.lib.stride_tricks import sliding_window_view

from netc.ir.dims import Dim, falls_short
from netc.ir.ops.shape import Concat
from netc.ir.types import Array, Ints, ShapeError

if TYPE_CHECKING:
    from netc.ir.graph import Value

Pads: TypeAlias = tuple[tuple[int, int], ...]


def is_even(pads: Pads) -> bool:
    return all(before == after for before, after in pads)


def split_pads(pads: Pads) -> tuple[Ints, Pads]:
    """The padding that both ends of each axis share, and the rest."""
    return tuple(map(min, pads)), tuple((a - min(a, b), b - min(a, b)) for a, b in pads)


def starts_then_ends(pads: Pads) -> Ints:
    return tuple(pad[end] for end in (0, 1) for pad in pads)


def positions(padded: Dim, reach: int, stride: int) -> Dim:
    """How many windows fit along one axis."""
    if falls_short(padded, reach):
        raise ShapeError(f"a window of {reach} does not fit a padded extent of {padded}")
    return (padded - reach) // stride + 1


def taps(
    kernel: Ints, stride: Ints, dilation: Ints, steps: Sequence[Dim]
) -> Iterator[list[tuple[int, Dim, int]]]:
    """For each cell of the kernel, the (start, stop, step) that it visits on each axis."""
    for cell in product(*map(range, kernel)):
        axes = zip(cell, stride, dilation, steps, strict=True)
        yield [(i * d, i * d + (n - 1) * s + 1, s) for i, s, d, n in axes]


def region(x: Array, bounds: Iterable[tuple[Dim | None, ...]]) -> Array:
    """A view of `x`, with its last axes cut to these (start, stop) or (start, stop, step)."""
    index: tuple[Any, ...] = (..., *(slice(*each) for each in bounds))
    view: Array = x[index]
    return view


def slide(x: Array, kernel: Ints, stride: Ints, dilation: Ints) -> Array:
    """A view [N, C, *kernel, *steps] of the windows of `x` [N, C, *extents]."""
    reach = [d * (k - 1) + 1 for k, d in zip(kernel, dilation, strict=True)]
    spatial = range(2, x.ndim)
    windows = sliding_window_view(x, reach, tuple(spatial))
    strided = region(windows, [(0, None, step) for step in (*stride, *dilation)])
    return strided.transpose(0, 1, *range(x.ndim, strided.ndim), *spatial)


def unfold(x: Value, kernel: Ints, stride: Ints, dilation: Ints) -> Value:
    """The windows of `x` [N, C, *extents] as [N, C, cells, *steps]."""
    axes = zip(x.shape[2:], kernel, stride, dilation, strict=True)
    steps = [positions(extent, d * (k - 1) + 1, s) for extent, k, s, d in axes]
    cells = []
    for tap in taps(kernel, stride, dilation, steps):
        cell = x
        for axis, bounds in enumerate(tap, 2):
            cell = cell.slice(axis, *bounds)
        cells.append(cell.reshape(*x.shape[:2], 1, *steps))
    return Concat(2)(*cells)
