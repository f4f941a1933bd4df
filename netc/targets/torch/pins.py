"""Which sizes the generated code has to check.

Most of it serves any input. But an offset, a shape or a divisor that was worked out for one size
could give wrong numbers for another, without a word.
"""

from __future__ import annotations

from collections.abc import Sequence

from netc.ir import Graph, Node, Op, ops
from netc.ir.ops.windows import is_even
from netc.targets.python import windows
from netc.targets.python.functional import merged_axes
from netc.targets.python.helpers import Uses
from netc.targets.python.source import literal


def checks(graph: Graph, names: Sequence[str], uses: Uses) -> list[str]:
    """A statement for each input that needs one. `names` are their variables."""
    pins_batch = any(map(_pins_batch, graph.nodes))
    if not pins_batch and not any(map(_pins_image, graph.nodes)):
        return []
    statements = []
    for name, value in zip(names, graph.inputs.values(), strict=True):
        shape = [
            dim if isinstance(dim, int) and (axis or pins_batch) else None
            for axis, dim in enumerate(value.shape)
        ]
        if any(dim for axis, dim in enumerate(shape) if axis != 1):  # channels are never free
            statements.append(uses.call("expect_shape", name, *map(literal, shape)))
    return statements


def _pins_batch(node: Node[Op]) -> bool:
    if isinstance(node.op, ops.Slice):
        return node.op.axis == 0
    if isinstance(node.op, ops.Output) and node.inputs[0].is_constant:
        return True  # folded from sizes, as PriorBox is
    is_mean = isinstance(node.op, ops.Div) and not node.output.rank  # of a loss
    return is_mean and node.inputs[1].is_constant


def _pins_image(node: Node[Op]) -> bool:
    match op := node.op:
        case ops.Slice():
            return op.axis > 1
        case ops.Take():
            return op.axis > 1 and node.inputs[1].is_constant
        case ops.Reshape():
            before = node.inputs[0].shape
            return merged_axes(before, op.shape) is None and len(before) >= len(op.shape)
        case ops.Pool():
            return windows.can_overshoot(op)
        case ops.Convolution():
            return not is_even(op.pads)
    return isinstance(op, ops.Pad | ops.ResizeBilinear | ops.Expand)
