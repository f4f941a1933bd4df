"""Makes one kernel of elementwise ops that feed each other."""

from __future__ import annotations

from netc.ir import Graph, ops
from netc.passes.context import Context
from netc.passes.rewriter import Declined
from netc.passes.schedule.fusion import Step, fuse
from netc.passes.schedule.machine import Kind


def run(graph: Graph, context: Context) -> bool:
    return fuse(graph, context, chain)


def chain(producer: Step, consumer: Step) -> Kind | Declined | None:
    if producer.kind != Kind.POINTWISE or consumer.kind not in (Kind.POINTWISE, Kind.PACK):
        return None
    if isinstance(producer.nodes[-1].op, ops.Saturate):  # 8 bits are what goes through memory
        return None
    result = consumer.nodes[-1].inputs[0] if consumer.kind == Kind.PACK else consumer.output
    if producer.output.shape != result.shape:
        return Declined("its result is broadcast, so it would be computed many times")
    return consumer.kind
