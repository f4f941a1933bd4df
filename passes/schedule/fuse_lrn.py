"""Makes one kernel of an LRN and the max pooling before or after it."""

from __future__ import annotations

from netc.ir import Graph, ops
from netc.passes.context import Context
from netc.passes.rewriter import Declined
from netc.passes.schedule.fusion import Step, fuse
from netc.passes.schedule.kernels import is_subsample
from netc.passes.schedule.machine import Kind

_MOST_OVERLAP = 2.25  # that of 3x3 windows with stride 2, which AlexNet and its heirs use


def run(graph: Graph, context: Context) -> bool:
    return fuse(graph, context, with_pooling)


def with_pooling(producer: Step, consumer: Step) -> Kind | Declined | None:
    nodes = producer.nodes + consumer.nodes
    if {producer.kind, consumer.kind} != {Kind.LRN, Kind.POOL} or len(nodes) != 2:
        return None
    pool = next((node.op for node in nodes if isinstance(node.op, ops.MaxPool)), None)
    if pool is None or is_subsample(producer.nodes[0]):
        return None
    (height, width), (down, across) = pool.kernel, pool.stride
    if height * width > _MOST_OVERLAP * down * across:
        return Declined("the windows overlap so much that too much work would be repeated")
    return Kind.LRN_POOL
