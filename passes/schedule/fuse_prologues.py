"""Applies an affine map and an activation ahead of a convolution or a pooling as it loads.

DenseNet needs this: each layer normalises the whole concatenation in its own way, so there is no
producer to take the work. The kernel pads after the prologue, which keeps the borders exact.
"""

from __future__ import annotations

from functools import partial

from netc.ir import Graph, Trait
from netc.passes.context import Context
from netc.passes.rewriter import Declined
from netc.passes.schedule.fusion import Step, fuse
from netc.passes.schedule.kernels import extended, is_int8, is_pointwise
from netc.passes.schedule.machine import Kind, Machine


def run(graph: Graph, context: Context) -> bool:
    return fuse(graph, context, partial(prologue, context.target.machine))


def prologue(machine: Machine, producer: Step, consumer: Step) -> Kind | Declined | None:
    if producer.kind != Kind.POINTWISE or consumer.kind not in machine.prologue_hosts:
        return None
    y, host = producer.output, consumer.nodes[0]
    if is_pointwise(host) or host not in y.users:
        return None
    if not y.is_private_to(host):
        return Declined(f"`{y.name}` is also needed as it is")
    if not all(node.op.has(Trait.CHEAP) for node in producer.nodes):
        return Declined("it costs too much to repeat for each window")
    stored = [x for x in producer.inputs if x.is_stored]
    read = [x for x in producer.inputs if not x.is_stored]
    if [(x.shape, x.dtype.is_float or is_int8(x, machine)) for x in read] != [(y.shape, True)]:
        return Declined("it reads other than one tensor of floats")
    if any(x.type.size != extended(x, y.rank)[1] for x in stored):
        return Declined("it does not act on whole channels")
    return consumer.kind
