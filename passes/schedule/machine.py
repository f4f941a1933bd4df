"""What the scheduling passes know of the machine that a target writes kernels for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from netc.ir import DType, Node, Op, Value, ops


class Kind(StrEnum):
    """What a group of nodes runs as."""

    CONV = "conv"
    DECONV = "deconv"
    LINEAR = "linear"
    DEPTHWISE = "depthwise"
    SEPARABLE = "separable"  # depthwise or pooling, and then a 1x1 convolution
    POOL = "pool"
    GLOBAL_POOL = "global-pool"
    LRN = "lrn"
    LRN_POOL = "lrn-pool"
    SOFTMAX = "softmax"
    POINTWISE = "pointwise"
    PACK = "pack"  # pointwise, and then zeros for further channels
    VIEW = "view"  # another name for memory that is already written
    COLD = "cold"  # no kernel: a library's call, or a plain loop
    DYNAMIC = "dynamic"  # cold, and with shapes that the data decides


def kind_of_group(node: Node[Op]) -> Kind | None:
    return Kind(node.group.kind) if node.group else None


@dataclass(frozen=True, kw_only=True)
class Machine:
    kinds: frozenset[Kind]  # those that it has kernels for
    pointwise: frozenset[type[Op]]  # the ops that its kernels can compute element by element
    fusion: tuple[str, ...]  # the passes that join its groups at -O2
    prologue_hosts: frozenset[Kind]
    streams: int  # steps that can run side by side
    lrn_reach: int  # channels to each side
    widest_softmax: int
    # Whether the steps are recorded once and replayed. Then what waits for the data runs last,
    # and neighbouring cold nodes share a step. Otherwise a cold node is a plain loop, as cheap
    # to start as a kernel.
    replays: bool
    reads_planar: Callable[[Node[Op]], bool]  # whether this user takes Caffe's own layout
    row_stride: Callable[[int, DType], int]  # the elements to a pixel, for so many channels
    element_bytes: Callable[[Value], int]

    @property
    def has_int8(self) -> bool:
        """Whether its kernels pass uint8 to each other. An input of uint8 is then cast apart."""
        return ops.Saturate in self.pointwise


def _is_layout_free(node: Node[Op]) -> bool:
    return kind_of_group(node) in (None, Kind.COLD, Kind.DYNAMIC, Kind.PACK)


# Triton's kernels run on this machine, and the target `dot` draws its groups.
GPU = Machine(
    kinds=frozenset(Kind) - {Kind.DECONV, Kind.SEPARABLE},
    pointwise=frozenset(
        {
            *(ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Pow, ops.Max, ops.Min, ops.Neg, ops.Abs),
            *(ops.Exp, ops.Log, ops.Sqrt, ops.Floor, ops.Tanh, ops.Sigmoid, ops.ReLU, ops.Cast),
            *(ops.And, ops.Or, ops.Not, ops.Greater, ops.Equal, ops.Where),
            *(ops.Identity, ops.Dropout, ops.StopGradient),
        }
    ),
    fusion=("fuse-pointwise", "fuse-lrn", "fuse-epilogues", "fuse-prologues", "fuse-subsamples"),
    prologue_hosts=frozenset({Kind.CONV, Kind.LINEAR, Kind.DEPTHWISE, Kind.POOL, Kind.GLOBAL_POOL}),
    streams=4,  # an Inception module has four branches
    lrn_reach=8,  # one vector load
    widest_softmax=1 << 15,  # a row has to fit the registers of one block
    replays=True,
    reads_planar=_is_layout_free,
    row_stride=lambda channels, dtype: channels,
    element_bytes=lambda value: value.dtype.numpy.itemsize,
)
