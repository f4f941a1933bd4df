"""How each tensor lies in its memory: in Caffe's order, or with its channels last."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from netc.ir import Dim, Value, ops
from netc.passes.schedule.buffers import Buffer, Buffers
from netc.passes.schedule.fused import pixels
from netc.passes.schedule.fusion import Step
from netc.passes.schedule.machine import Kind, Machine, kind_of_group


class Rows(NamedTuple):
    """Channels last: `stride` elements to a pixel, of which the tensor's begin at `first`."""

    stride: Dim
    first: int = 0
    is_last: bool = True  # no other tensor lies after it in the row


class Layout:
    def __init__(self, steps: Sequence[Step], machine: Machine) -> None:
        self._machine, self._buffers = machine, Buffers()
        for step in steps:
            if step.kind == Kind.VIEW:
                self._buffers.add(step.nodes[0])

    def owner(self, value: Value) -> Buffer | Value:
        """The buffer that a value shares with others, or else the value itself."""
        return self._buffers.get(value) or value

    def is_planar(self, value: Value) -> bool:
        is_given = isinstance(value.node.op, ops.Input) or kind_of_group(value.node) == Kind.COLD
        is_shared = value in self._buffers
        return is_given and not is_shared and all(map(self._machine.reads_planar, value.users))

    def rows(self, value: Value) -> Rows:
        if buffer := self._buffers.get(value):
            stride = self._machine.row_stride(buffer.stop - buffer.start, value.dtype)
            first = buffer.columns[value]
            return Rows(stride, first - buffer.start, first + value.shape[1] == buffer.stop)
        channels = value.shape[1] if value.rank > 1 else 1
        if not isinstance(channels, int):
            return Rows(channels)
        return Rows(self._machine.row_stride(channels, value.dtype))

    def bytes(self, value: Value) -> Dim:
        """The size of the memory of the value's owner."""
        elements = value.type.size
        if value.rank > 1 and not self.is_planar(value):
            elements = value.shape[0] * pixels(value) * self.rows(value).stride
        return elements * self._machine.element_bytes(value)
