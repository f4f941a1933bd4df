"""The arithmetic that an op stands for. A multiplication and an addition count as two."""

from __future__ import annotations

from collections.abc import Sequence

from netc.ir import interpreter, ops
from netc.ir.dims import Dim, product
from netc.ir.graph import Node
from netc.ir.op import Op, Trait
from netc.ir.types import ShapeError


def flops(node: Node[Op]) -> Dim:
    """Counts a node's operations, or those of its parts. Moves and constant folds are free."""
    op, operands = node.op, node.inputs
    if op.has(Trait.MOVES | Trait.FREE) or all(x.is_stored for x in operands):
        return 0
    size = node.outputs[0].type.size
    match op:
        case ops.Conv() | ops.Linear():
            return size * (2 * product(operands[1].shape[1:]) + len(operands[2:]))
        case ops.Deconv():
            products = operands[0].type.size * product(operands[1].shape[1:])
            return 2 * products + size * len(operands[2:])
        case ops.MatMul():
            return 2 * size * operands[0].shape[-1]
        case ops.MaxPool() | ops.AvgPool():
            return size * product(op.kernel)
        case ops.Reduce() | ops.TopK() | ops.NonZero():
            return operands[0].type.size
        case ops.Activation() | ops.PReLU():
            return size
    return total(parts) if (parts := _parts(node)) else size


def total(nodes: Sequence[Node[Op]]) -> Dim:
    return sum(map(flops, nodes))


def _parts(node: Node[Op]) -> list[Node[Op]]:
    if type(node.op).decompose is Op.decompose:
        return []
    try:
        return interpreter.expansion(node.op, [x.type for x in node.inputs]).nodes
    except ShapeError:  # it can be decomposed only at a fixed size
        return []
