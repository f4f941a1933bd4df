"""Lets an epilogue read every so many pixels of a residual where they lie, without a copy.

`hoist-strides` leaves such a residual at the end of each stage of a ResNet.
"""

from __future__ import annotations

from netc.ir import Graph
from netc.passes.context import Context
from netc.passes.rewriter import Declined
from netc.passes.schedule.fusion import Step, fuse
from netc.passes.schedule.kernels import is_pointwise, is_subsample
from netc.passes.schedule.machine import Kind

_HOSTS = (Kind.CONV, Kind.DEPTHWISE, Kind.POINTWISE)


def run(graph: Graph, context: Context) -> bool:
    return fuse(graph, context, strided_operand)


def strided_operand(producer: Step, consumer: Step) -> Kind | Declined | None:
    if len(producer.nodes) > 1 or not is_subsample(producer.nodes[0]):
        return None
    core = [i for i, node in enumerate(consumer.nodes) if not is_pointwise(node)]
    epilogue = consumer.nodes[core[-1] + 1 :] if core else consumer.nodes
    if consumer.kind not in _HOSTS or not set(epilogue).issuperset(producer.output.users):
        return None
    if producer.output.shape != consumer.output.shape:
        return Declined("its result is broadcast")
    return consumer.kind
