"""The shapes that a `.t7ios` file does not store, from the widths that it does."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from netc.formats.t7ios.records import Module, Record, Window
from netc.ir import Dim, Shape, ShapeError
from netc.ir.dims import differ, product, symbol
from netc.ir.types import describe

_HEIGHT, _WIDTH = 0, 1


class Recovered(NamedTuple):
    item: Shape  # without the batch
    is_certain: bool = True


def recover_input(records: Sequence[Record]) -> Recovered:
    first = next((r for r in records if r.weights or r.module == Module.Reshape), None)
    front = list(takewhile(lambda r: r.module not in (Module.Linear, Module.Reshape), records))
    if not any(record.window for record in front):
        if first is None or first.module == Module.Linear:
            return Recovered(((first or records[0]).structure[0],))
        return _before_reshape(first, records[len(front) + 1 :])

    is_convolved = first is not None and first.window is not None
    channels = first.structure[0] if first and is_convolved else symbol("C")
    recorded = next((i for i, record in enumerate(records) if not record.window), None)
    if recorded is None or records[recorded].module == Module.Linear:
        return Recovered((channels, symbol("H"), symbol("W")))
    widths = _extents_before(records[:recorded], records[recorded].structure[0], _WIDTH)
    width = _roundest(widths)
    heights = _heights(front, records[len(front) :])
    if heights is None or width in heights:
        return Recovered((channels, width, width), len(widths) == 1)
    return Recovered((channels, _roundest(heights), width), len(widths) == len(heights) == 1)


def reshaped(item: Shape, record: Record, later: Iterable[Record]) -> Shape:
    """The target of a Reshape, of which the file has only the width."""
    size, width = product(item), record.structure[1]
    reader = next((r for r in later if r.weights or r.window or r.module == Module.Reshape), None)
    if reader and reader.module == Module.SpatialConvolution:
        channels = reader.structure[0]
        return channels, size // (channels * width), width
    if reader and reader.module == Module.Linear:
        return (size,)
    if differ(size, width) or (reader and reader.window):
        raise ShapeError(f"the file does not say what {describe(item)} is reshaped to")
    return (width,)


def _before_reshape(reshape: Record, later: Sequence[Record]) -> Recovered:
    """Guesses a Reshape's input.

    Any of the right size gives the same numbers, so prefers a square.
    """
    width, size = reshape.structure
    reader = next((record for record in later if record.weights), None)
    if reader and reader.window:
        size = max(reader.structure[0] * size * size, width)
    if size == width or size % width:
        return Recovered((size,))
    square = size % (width * width) == 0
    item = (size // width // width, width, width) if square else (size // width, width)
    return Recovered(item, reader is None or reader.window is None)


def _heights(front: Sequence[Record], back: Sequence[Record]) -> range | None:
    """The heights that give the flattening Reshape its size, if there is one."""
    convolutions = [record for record in front if record.weights]
    if not convolutions or not back or back[0].module != Module.Reshape:
        return None
    (width, size), channels = back[0].structure, convolutions[-1].structure[1]
    if size % (channels * width):
        return None
    return _extents_before(front, size // (channels * width), _HEIGHT)


def _extents_before(records: Sequence[Record], extent: int, axis: int) -> range:
    """The extents that these layers turn into `extent`."""
    low = high = extent
    for window in reversed([record.window for record in records if record.window]):
        low, high = _least(window, low, axis), _least(window, high + 1, axis) - 1
    return range(low, max(low, high) + 1)


def _least(window: Window, steps: int, axis: int) -> int:
    kernel, stride, pad = (pair[axis] for pair in window)
    return min(max((steps - 1) * stride + kernel - 2 * pad, 1), 2**31)


def _roundest(extents: range) -> Dim:
    """Picks the number with the most factors of 2: 224 rather than 223."""
    spare = ((extents[0] - 1) ^ extents[-1]).bit_length() - 1
    return extents[-1] >> spare << spare
