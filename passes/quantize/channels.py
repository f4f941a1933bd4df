"""Numbers the channels of a graph's values, so that what is known of them fits in flat arrays.

A channel keeps its number through the ops that only move it, which can therefore run in 8 bits.
"""

from __future__ import annotations

import numpy as np

from netc.ir import Array, DType, Graph, Node, Op, Value, ops


class Channels:
    """`channels[value]` has the number of each position on axis 1 of a computed float."""

    def __init__(self, graph: Graph) -> None:
        self.count = 0
        self.movers: set[Node[Op]] = set()
        self._numbers: dict[Value, Array] = {}
        for node in graph.nodes:
            for value in filter(_has_channels, node.outputs):
                if (numbers := self._moved(node)) is None:
                    numbers = self.count + np.arange(value.shape[1])  # type: ignore[arg-type]
                    self.count += len(numbers)
                else:
                    self.movers.add(node)
                self._numbers[value] = numbers

    def __contains__(self, value: Value) -> bool:
        return value in self._numbers

    def __getitem__(self, value: Value) -> Array:
        return self._numbers[value]

    def _moved(self, node: Node[Op]) -> Array | None:
        """The numbers of the result, if each of its channels holds elements of one operand's."""
        if not node.inputs or not all(x in self for x in node.inputs):
            return None
        x, numbers = node.inputs[0], self[node.inputs[0]]
        match node.op:
            case ops.MaxPool() if node.op.windows_touch_data(x.shape):
                return numbers
            case ops.GlobalMaxPool() | ops.UpsampleNearest():
                return numbers
            case ops.Concat(axis=1):
                return np.concatenate([self[part] for part in node.inputs])
            case ops.Slice(axis=1, start=int(start), stop=int(stop), step=step):
                return numbers[start:stop:step]
            case ops.Slice(axis=axis) if axis != 1:
                return numbers
            case ops.ChannelShuffle(groups=groups):
                return numbers.reshape(groups, -1).T.ravel()
            case ops.Reshape(shape=(batch, int(features), *_)) if batch == x.shape[0]:
                repeats, rest = divmod(features, len(numbers))
                return None if rest else numbers.repeat(repeats)
        return None


def per_channel(numbers: Array, value: Value) -> Array:
    """A number for each channel, shaped to broadcast over `value`."""
    return numbers.reshape(-1, *[1] * (value.rank - 2))


def _has_channels(value: Value) -> bool:
    is_computed_float = value.dtype == DType.FLOAT32 and not value.is_stored
    return is_computed_float and value.rank > 1 and isinstance(value.shape[1], int)
