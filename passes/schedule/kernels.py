"""Which nodes a kernel can compute, and the kinds of group that they form.

A kernel sees a tensor [N, C, *D] as a matrix with a row for each pixel and a column for each
channel. Whatever does not fit that picture is cold, and is left to a library or a plain loop.
"""

from __future__ import annotations

from netc.ir import DType, Node, Op, Shape, Trait, Value, ops
from netc.ir.dims import product
from netc.passes.schedule.machine import Kind, Machine


def is_pointwise(node: Node[Op]) -> bool:
    """Whether a member of a kernel's group belongs to its prologue or epilogue."""
    return node.op.has(Trait.POINTWISE)


def fuses_in_parts(node: Node[Op], machine: Machine) -> bool:
    """Whether it is a pointwise composite of which the machine's kernels take only the parts."""
    is_composite = type(node.op).decompose is not Op.decompose
    is_kept = type(node.op) in machine.pointwise and not isinstance(node.op, ops.Identity)
    return is_pointwise(node) and is_composite and not is_kept


def kind_of(node: Node[Op], machine: Machine) -> Kind:
    """The kind of the group that `node` makes by itself."""
    kind = _kind(node, machine)
    return kind if kind in machine.kinds else Kind.COLD


def _kind(node: Node[Op], machine: Machine) -> Kind:
    if len(node.outputs) != 1 or not node.inputs or not _is_matrix(node.output):
        return Kind.COLD
    if machine.has_int8 and _casts_input(node):
        return Kind.COLD
    if type(node.op) in machine.pointwise:
        return Kind.POINTWISE if _fits_rows(node) else Kind.COLD
    if _is_view(node):
        return Kind.VIEW
    x, *parameters = node.inputs
    if x.is_stored or not _is_matrix(x) or not (x.dtype.is_float or is_int8(x, machine)):
        return Kind.COLD
    if not all(parameter.is_stored for parameter in parameters):
        return Kind.COLD
    return _kernel(node.op, x, node.output, machine)


def _casts_input(node: Node[Op]) -> bool:
    x = node.inputs[0]
    is_given = x.dtype == DType.UINT8 and isinstance(x.node.op, ops.Input | ops.Transpose)
    return is_given and isinstance(node.op, ops.Cast)


def is_int8(value: Value, machine: Machine) -> bool:
    """Whether the value is an 8-bit activation, which the machine's kernels read."""
    return machine.has_int8 and value.dtype == DType.UINT8


def _kernel(op: Op, x: Value, y: Value, machine: Machine) -> Kind:
    channels = x.shape[1]
    assert isinstance(channels, int)
    match op:
        case ops.Conv() if x.rank == 4:
            return Kind.DEPTHWISE if op.groups == channels > 1 else Kind.CONV
        case ops.Deconv() if x.rank == 4:
            return Kind.DECONV
        case ops.Linear() if x.rank == 2:
            return Kind.LINEAR
        case ops.GlobalAvgPool() | ops.GlobalMaxPool():
            return Kind.GLOBAL_POOL
        case ops.MaxPool() | ops.AvgPool() if x.rank == 4:
            is_whole = op.kernel == x.shape[2:] and y.shape[2:] == (1, 1) and not op.is_padded
            return Kind.GLOBAL_POOL if is_whole else Kind.POOL
        case ops.LRN() if op.size // 2 <= machine.lrn_reach:
            return Kind.LRN
        case ops.Softmax(axis=1) if channels <= machine.widest_softmax:
            return Kind.SOFTMAX
        case ops.Pad(value=0):
            batch, (before, _), *spatial = op.all_pads(x.rank)
            if before == 0 and all(pad == (0, 0) for pad in (batch, *spatial)):
                return Kind.PACK
    return Kind.COLD


def _is_matrix(value: Value) -> bool:
    if value.rank < 2 or value.dtype == DType.INT64 or 0 in value.shape:
        return False
    return isinstance(value.shape[1], int)


def _fits_rows(node: Node[Op]) -> bool:
    if isinstance(node.op, ops.Pow) and not is_literal(node.inputs[1]):
        return False
    return all(_broadcasts(x, node.output.shape) for x in node.inputs)


def _broadcasts(x: Value, shape: Shape) -> bool:
    """Whether `x` has all or none of each of the batch, the channels and the pixels of `shape`."""
    if x.dtype == DType.INT64 or not (x.is_stored or x.rank == len(shape)):
        return False
    batch, channels, *pixels = extended(x, len(shape))
    has_pixels = tuple(pixels) == shape[2:]
    return batch in (1, shape[0]) and channels in (1, shape[1]) and (has_pixels or {*pixels} == {1})


def _is_view(node: Node[Op]) -> bool:
    y = node.output
    match op := node.op:
        case ops.Concat(axis=1):
            return all(x.type.resized(1, 0) == y.type.resized(1, 0) for x in node.inputs)
        case ops.Slice(axis=1, step=1):
            x = node.inputs[0]
            return isinstance(op.start, int) and _is_matrix(x) and not x.is_stored
        case ops.Reshape():
            x = node.inputs[0]
            same_pixels = product(x.shape[2:]) == product(y.shape[2:])
            return x.shape[:2] == y.shape[:2] and same_pixels and not x.is_stored
    return False


def is_subsample(node: Node[Op]) -> bool:
    """Whether the node only picks every so many pixels."""
    op = node.op
    return isinstance(op, ops.MaxPool) and op.kernel == (1, 1) and op == op.plain


def is_literal(value: Value) -> bool:
    """Whether a kernel holds the value in its text."""
    return value.is_constant and value.type.size == 1


def extended(value: Value, rank: int) -> Shape:
    """The shape with the leading ones that broadcasting implies."""
    return (1,) * (rank - value.rank) + value.shape
