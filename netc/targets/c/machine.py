"""The processor, as the scheduling passes see it."""

from __future__ import annotations

from netc.ir import DType, Node, Op, ops
from netc.passes.schedule.machine import Kind, Machine, kind_of_group
from netc.support import limits
from netc.targets.c.arithmetic import FORMS
from netc.targets.c.elements import element

_CACHE_LINE = 64
STEM_CHANNELS = 4  # up to here, to put the channels last would leave most of a vector empty


def _reads_planar(node: Node[Op], *, has_prologue: bool = False) -> bool:
    """Plain loops do, and so does a convolution of an image of floats, which it may scale, shift
    and round to bytes."""
    kind = kind_of_group(node)
    if kind != Kind.CONV:
        return kind in (None, Kind.COLD)
    if isinstance(node.op, ops.Conv):
        x, channels = node.inputs[0], node.inputs[0].shape[1]
        is_image = isinstance(channels, int) and channels <= STEM_CHANNELS
        return is_image and (x.dtype.is_float or (has_prologue and node.op.dilation[1] == 1))
    is_affine = isinstance(node.op, ops.Add | ops.Sub | ops.Mul) and any(
        x.is_stored for x in node.inputs
    )
    if not (is_affine or isinstance(node.op, ops.Saturate)) or len(node.output.users) != 1:
        return False
    (user,) = node.output.users
    return user.group is node.group and _reads_planar(user, has_prologue=True)


def _row_stride(channels: int, dtype: DType) -> int:
    """Whole vectors, and no multiple of 512 bytes, which would crowd a few sets of the cache."""
    size = element(dtype).bytes
    stride = channels + -channels % (16 if dtype == DType.UINT8 else 8)
    return stride if stride * size % 512 else stride + _CACHE_LINE // size


CPU = Machine(
    kinds=frozenset(Kind) - {Kind.LRN_POOL, Kind.PACK},
    pointwise=frozenset(FORMS),
    fusion=("fuse-pointwise", "fuse-epilogues", "fuse-prologues", "fuse-separable"),
    prologue_hosts=frozenset({Kind.CONV, Kind.LRN}),
    streams=1,
    lrn_reach=limits.WINDOW_CELLS,
    widest_softmax=limits.BLOB_ELEMENTS,
    replays=False,
    reads_planar=_reads_planar,
    row_stride=_row_stride,
    element_bytes=lambda value: element(value.dtype).bytes,
)
