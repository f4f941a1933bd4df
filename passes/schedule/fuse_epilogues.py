"""Runs the elementwise ops after a kernel on its accumulator: affine, residual, activation."""

from __future__ import annotations

from netc.ir import DType, Graph
from netc.passes.context import Context
from netc.passes.rewriter import Declined
from netc.passes.schedule.fusion import Step, fuse
from netc.passes.schedule.kernels import is_subsample
from netc.passes.schedule.machine import Kind


def run(graph: Graph, context: Context) -> bool:
    return fuse(graph, context, epilogue)


def epilogue(producer: Step, consumer: Step) -> Kind | Declined | None:
    """Fuses elementwise ops into the kernel before them. Of two that meet in a sum, the later."""
    if consumer.kind != Kind.POINTWISE or producer.kind in (Kind.POINTWISE, Kind.PACK):
        return None
    if producer.output.dtype == DType.UINT8:  # 8 bits are what goes through memory
        return None
    if is_subsample(producer.nodes[-1]):  # it is better off in the epilogue of another
        return None
    if producer.output.shape != consumer.output.shape:
        return Declined("its result is broadcast, so one tile of it is not enough")
    return producer.kind
