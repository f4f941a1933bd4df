"""Which values share a buffer, so that a Concat, a Slice or a Reshape costs nothing.

A buffer is a matrix with a row for each pixel. A value is a range of its columns.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

from netc.ir import Node, Op, Value, ops
from netc.ir.types import pinned


@dataclass(eq=False)
class Buffer:
    """Shared memory: `columns` has each value's first, and `start` to `stop` have a writer."""

    columns: dict[Value, int]
    start: int
    stop: int


class Buffers(dict[Value, Buffer]):
    """The buffer of each value that a view has touched. Tell it of the views in their order."""

    def __missing__(self, value: Value) -> Buffer:
        self[value] = Buffer({value: 0}, 0, width(value))
        return self[value]

    def add(self, view: Node[Op]) -> None:
        """Puts a view into the buffer of its operands. A Concat must have no `misfits`."""
        for left, right in pairwise(view.inputs):
            if self[left] is not self[right]:
                self._append(self[left], self[right])
        first = view.inputs[0]
        skipped = pinned(view.op.start, "the start") if isinstance(view.op, ops.Slice) else 0
        buffer = self[view.output] = self[first]
        buffer.columns[view.output] = buffer.columns[first] + skipped

    def misfits(self, concat: Node[Op]) -> list[int]:
        """The positions of the parts that have other neighbours already, and must be copied."""
        parts, found = concat.inputs, []
        used: set[Buffer] = set()
        for run in self._runs(parts):
            first, last = parts[run[0]], parts[run[-1]]
            buffer = self[first]
            is_free_before = run[0] == 0 or buffer.columns[first] == buffer.start
            is_free_after = run[-1] == len(parts) - 1 or self._end(last) == buffer.stop
            if is_free_before and is_free_after and buffer not in used and not first.is_stored:
                used.add(buffer)
            else:
                found += run
        return found

    def _runs(self, parts: tuple[Value, ...]) -> list[list[int]]:
        """Splits the positions wherever two parts do not lie side by side already."""
        runs = [[0]]
        for position, (left, right) in enumerate(pairwise(parts), 1):
            if self[left] is not self[right] or self._end(left) != self[right].columns[right]:
                runs.append([])
            runs[-1].append(position)
        return runs

    def _end(self, value: Value) -> int:
        return self[value].columns[value] + width(value)

    def _append(self, left: Buffer, right: Buffer) -> None:
        # The smaller one moves, which keeps a long dense block from being quadratic.
        if len(left.columns) >= len(right.columns):
            kept, moved, shift = left, right, left.stop - right.start
        else:
            kept, moved, shift = right, left, right.start - left.stop
        for value, column in moved.columns.items():
            kept.columns[value], self[value] = column + shift, kept
        kept.start = min(kept.start, moved.start + shift)
        kept.stop = max(kept.stop, moved.stop + shift)


def width(value: Value) -> int:
    return pinned(value.shape[1], "the number of channels")
