"""Applies an affine map and an activation ahead of a convolution or a pooling as it loads.

DenseNet needs this: each layer normalises the whole concatenation in its own way, so there is no
producer to take the work. The kernel pads after the prologue, which keeps the borders exact.
"""

from __future__ import annotations

from netc.ir import Graph
from netc.passes.context import Context
from netc.passes.rewriter import Declined
from netc.passes.schedule.fusion import Step, fuse
from netc.passes.schedule.kernels import CHEAP, POINTWISE, Kind, extended

_HOSTS = (Kind.CONV, Kind.LINEAR, Kind.DEPTHWISE, Kind.POOL, Kind.GLOBAL_POOL)


def run(graph: Graph, context: Context) -> bool:
    return fuse(graph, context, prologue)


def prologue(producer: Step, consumer: Step) -> Kind | Declined | None:
    if producer.kind != Kind.POINTWISE or consumer.kind not in _HOSTS:
        return None
    y, host = producer.output, consumer.nodes[0]
    if isinstance(host.op, POINTWISE) or host not in y.users:
        return None
    if not y.is_private_to(host):
        return Declined(f"`{y.name}` is also needed as it is")
    if not all(isinstance(node.op, CHEAP) for node in producer.nodes):
        return Declined("it costs too much to repeat for each window")
    stored = [x for x in producer.inputs if x.is_stored]
    if [(x.shape, x.dtype.is_float) for x in producer.inputs if not x.is_stored] != [
        (y.shape, True)
    ]:
        return Declined("it reads other than one tensor of floats")
    if any(x.type.size != extended(x, y.rank)[1] for x in stored):
        return Declined("it does not act on whole channels")
    return consumer.kind
