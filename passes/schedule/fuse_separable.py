"""Runs a depthwise convolution or a pooling within the 1x1 convolution that reads it.

The tensor between the two then exists only a band at a time, and never leaves the cache.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from netc.ir import Graph
from netc.passes.context import Context
from netc.passes.rewriter import Declined
from netc.passes.schedule.buffers import width
from netc.passes.schedule.fused import Fused
from netc.passes.schedule.fusion import Step, fuse
from netc.passes.schedule.kernels import extended, is_pointwise
from netc.passes.schedule.machine import Kind
from netc.passes.schedule.sizes import typical, typical_sizes

_CACHED_VALUES = 1 << 16  # so many stay in the second-level cache anyway


def run(graph: Graph, context: Context) -> bool:
    return fuse(graph, context, partial(separable, typical_sizes(graph, batch=1)))


def separable(sizes: Mapping[str, int], producer: Step, consumer: Step) -> Kind | Declined | None:
    if producer.kind not in (Kind.DEPTHWISE, Kind.POOL) or consumer.kind != Kind.CONV:
        return None
    first, second, y = Fused.of(producer), Fused.of(consumer), producer.output
    if second.prologue or second.x is not y or width(first.x) != width(y):
        return None
    if not (y.dtype.is_float and first.x.dtype.is_float):  # bytes stay in the cache anyway
        return None
    if (
        not second.window.is_one_pixel
        or typical(y.type.size // y.shape[0], sizes) <= _CACHED_VALUES
    ):
        return None
    if not y.is_private_to(second.lead):
        return Declined(f"`{y.name}` is also needed as it is")
    operands = (x for x in Step(first.kind, first.epilogue).inputs if x is not first.lead.output)
    if not all(x.is_stored and x.type.size == extended(x, y.rank)[1] for x in operands):
        return Declined("its epilogue does not act on whole channels")
    return Kind.SEPARABLE


def halves(step: Step) -> tuple[Step | None, Step]:
    """The window of a separable step, if it is one, and the kernel that writes the result."""
    if step.kind != Kind.SEPARABLE:
        return None, step
    window, product = (i for i, node in enumerate(step.nodes) if not is_pointwise(node))
    kind = Kind.POOL if len(step.nodes[window].inputs) == 1 else Kind.DEPTHWISE
    return Step(kind, step.nodes[:product]), Step(Kind.CONV, step.nodes[product:])
