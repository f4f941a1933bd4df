"""Finds the arithmetic whose last bit matters, since a floor or a comparison reads its result.

A GPU's fast division and root, and its fused multiply-add, may be off by that bit. Then a whole
number comes out just below itself, and a bin or an index moves by one.
"""

from __future__ import annotations

from netc.ir import Node, Op, Trait, Value, ops

# What follows any other op, such as a convolution, differs from Caffe in its last bits anyway.
_PASSES_ON = Trait.POINTWISE | Trait.MOVES | Trait.FREE
_CHOOSERS = (ops.Floor, ops.Greater, ops.Equal, ops.TopK, ops.NonMaxSuppression, ops.MaxPoolMask)


def is_decisive(op: Op, *operands: Value) -> bool:
    """Whether the result of `op` on these operands feeds a decision. It suits `Spellings`."""
    rarest = min(operands, key=lambda x: len(x.users))
    nodes = (user for user in rarest.users if user.op == op and user.inputs == operands)
    return any(feeds_decision(node.output) for node in nodes)


def feeds_decision(value: Value) -> bool:
    pending, seen = [value], {value}
    while pending:
        x = pending.pop()
        for user in x.users:
            if _decides(user, x):
                return True
            if user.op.has(_PASSES_ON):
                pending += (y for y in user.outputs if y not in seen)
                seen.update(user.outputs)
    return False


def _decides(node: Node[Op], x: Value) -> bool:
    if isinstance(node.op, ops.Cast):
        return not node.op.dtype.is_float
    is_index = any(node.inputs[position] is x for position in node.op.index_operands)
    return is_index or isinstance(node.op, _CHOOSERS)
