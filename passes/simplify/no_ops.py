"""Removes nodes that give back their input, and merges chains of reshapes and transposes."""

from __future__ import annotations

from netc.ir import Graph, Node, Op, Value, ops
from netc.passes.context import Context
from netc.passes.rewriter import apply, rewrite

_IDLE_IF_TYPE_IS_KEPT = (
    *(ops.Cast, ops.Expand, ops.Reshape, ops.Tile),
    *(ops.UpsampleNearest, ops.ResizeBilinear),
)


def run(graph: Graph, context: Context) -> bool:
    return apply(graph, context, drop_identity, merge_reshapes, merge_transposes, merge_relus)


@rewrite(Op)
def drop_identity(node: Node[Op], context: Context) -> Value | None:
    return node.inputs[0] if _is_identity(node) else None


def _is_identity(node: Node[Op]) -> bool:
    match op := node.op:
        case ops.Identity():
            return type(op) is ops.Identity  # Dropout and StopGradient matter in training
        case ops.Power():
            return op == ops.Power()
        case ops.ReLU(slope):
            return slope == 1
        case ops.MaxPool() | ops.AvgPool():
            return set(op.kernel + op.stride) == {1} and not op.is_padded
        case ops.ChannelShuffle(groups):
            return groups in (1, node.output.shape[1])
        case _ if isinstance(op, _IDLE_IF_TYPE_IS_KEPT):
            return node.output.type == node.inputs[0].type
        case ops.Pad(pads):
            return all(pad == (0, 0) for pad in pads)
    return False


@rewrite(ops.Reshape)
def merge_reshapes(node: Node[ops.Reshape], context: Context) -> Value | None:
    """reshape(reshape(x, a), b) = reshape(x, b)."""
    inner = node.inputs[0].produced_by(ops.Reshape)
    return inner.inputs[0].reshape(*node.op.shape) if inner else None


@rewrite(ops.Transpose)
def merge_transposes(node: Node[ops.Transpose], context: Context) -> Value | None:
    """transpose(transpose(x, p), q) = transpose(x, p[q])."""
    inner = node.inputs[0].produced_by(ops.Transpose)
    if inner is None:
        return None
    return inner.inputs[0].transpose(*(inner.op.order[axis] for axis in node.op.order))


@rewrite(ops.ReLU)
def merge_relus(node: Node[ops.ReLU], context: Context) -> Value | None:
    """relu(relu(x), slope) = relu(x), since nothing negative is left for the slope."""
    inner = node.inputs[0].produced_by(ops.ReLU)
    return inner.output if inner and inner.op.slope == 0 else None
