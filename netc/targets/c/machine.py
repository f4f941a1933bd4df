"""The processor, as the scheduling passes see it."""

from __future__ import annotations

from netc.ir import Node, Op, Value, ops
from netc.passes.schedule.machine import Kind, Machine, kind_of_group
from netc.support import limits
from netc.targets.c.arithmetic import FORMS

_STEM_CHANNELS = 4  # up to here, to put the channels last would leave most of a vector empty


def _reads_planar(node: Node[Op]) -> bool:
    """Plain loops do, and so does a convolution of an image, through a scale and a shift."""
    kind = kind_of_group(node)
    if kind != Kind.CONV:
        return kind in (None, Kind.COLD)
    if isinstance(node.op, ops.Conv):
        channels = node.inputs[0].shape[1]
        return isinstance(channels, int) and channels <= _STEM_CHANNELS
    if not isinstance(node.op, ops.Add | ops.Sub | ops.Mul) or len(node.output.users) != 1:
        return False
    (user,) = node.output.users
    is_affine = any(x.is_stored for x in node.inputs)
    return is_affine and user.group is node.group and _reads_planar(user)


def _row_stride(channels: int) -> int:
    """Whole vectors of AVX2, and no multiple of 1 KB, which would crowd a few sets of the cache."""
    stride = channels + -channels % 8
    return stride if stride % 256 else stride + 16


def _element_bytes(value: Value) -> int:
    return max(value.dtype.numpy.itemsize, 4)


CPU = Machine(
    kinds=frozenset(Kind) - {Kind.LRN_POOL, Kind.PACK},
    pointwise=frozenset(FORMS),
    fusion=("fuse-pointwise", "fuse-epilogues", "fuse-prologues", "fuse-separable"),
    prologue_hosts=frozenset({Kind.CONV}),
    streams=1,
    lrn_reach=limits.WINDOW_CELLS,
    widest_softmax=limits.BLOB_ELEMENTS,
    replays=False,
    reads_planar=_reads_planar,
    row_stride=_row_stride,
    element_bytes=_element_bytes,
    casts_bytes=False,
)
