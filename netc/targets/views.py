"""The reshapes and transposes that need no layer of their own in the older frameworks."""

from __future__ import annotations

from netc.ir import Array, Node, Op, Value, interpreter, ops


def is_known(value: Value, most_steps: int = 4) -> bool:
    """Whether it is a weight, or only a view of one, so that a layer can hold it as a blob."""
    if most_steps and isinstance(value.node.op, ops.Reshape | ops.Transpose):
        return is_known(value.node.inputs[0], most_steps - 1)
    return value.is_stored


def array_of(value: Value) -> Array:
    if value.is_stored:
        return value.array
    return interpreter.evaluate(value.node.op, [array_of(value.node.inputs[0])])[0]


def is_implied(node: Node[Op]) -> bool:
    """Caffe's InnerProduct and Caffe2's FC flatten their input, and take transposed weights."""
    if not isinstance(node.op, ops.Reshape | ops.Transpose):
        return False
    (x,), y = node.inputs, node.output
    users = [user for user in y.users if isinstance(user.op, ops.Linear)]
    if not users or not y.is_private_to(users[0]) or users[0].inputs.count(y) > 1:
        return False
    if isinstance(node.op, ops.Transpose):
        return x.is_stored and users[0].inputs[1] is y
    # With another reader, `x` could be overwritten before the Linear gets to it.
    flattens = x.rank >= y.rank > 0 and x.shape[: y.rank - 1] == y.shape[:-1]
    is_safe = x.is_private_to(node) or not any(map(_may_overwrite, x.users))
    return flattens and is_safe and y.blob is None and users[0].inputs[0] is y


def unimplied(value: Value) -> Value:
    """The value as it was before such a step."""
    return value.node.inputs[0] if is_implied(value.node) else value


def _may_overwrite(node: Node[Op]) -> bool:
    return not isinstance(node.op, ops.Reshape | ops.Convolution | ops.Pool | ops.Output)
