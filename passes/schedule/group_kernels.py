"""Puts each op into a group that runs as one step: a kernel, a view, or cold nodes."""

from __future__ import annotations

from netc.ir import Graph, Node, Op, Trait, ops
from netc.passes.context import Context
from netc.passes.schedule.fusion import grouped
from netc.passes.schedule.kernels import kind_of
from netc.passes.schedule.machine import Kind, Machine
from netc.support.diagnostics import error


def run(graph: Graph, context: Context) -> bool:
    if not all(map(context.target.spells, graph.operations)):
        raise error("bad-option", "the pass `group-kernels` needs `expand` before it")
    machine = context.target.machine
    dynamic = _dynamic(graph) if machine.replays else {}
    kinds = {node: kind_of(node, machine) for node in graph.operations}
    if not machine.replays:
        kinds |= dict.fromkeys(_stray(kinds), Kind.COLD)
    nodes: list[Node[Op]] = []
    cold: list[Node[Op]] = []  # the current run of them, which leaves may pass
    for node in graph.nodes:
        if isinstance(node.op, ops.Input | ops.Stored):
            nodes.append(node)
        elif (
            isinstance(node.op, ops.Output)
            or node in dynamic
            or _flattens_for_linear(node, machine)
        ):
            continue
        elif (kind := kinds[node]) == Kind.COLD and machine.replays:
            cold.append(node)
        else:
            flattening = [x.node for x in node.inputs[:1] if _flattens_for_linear(x.node, machine)]
            nodes += grouped(Kind.COLD, cold) + grouped(kind, [*flattening, node])
            cold = []
    nodes += grouped(Kind.COLD, cold) + grouped(Kind.DYNAMIC, list(dynamic))
    graph.nodes = [*nodes, *graph.find(ops.Output)]
    return bool(graph.operations)


def _dynamic(graph: Graph) -> dict[Node[Op], None]:
    """The nodes that cannot be replayed, since the data decides a size or a loop before them."""
    late: set[str] = set()
    found: dict[Node[Op], None] = {}
    for node in graph.operations:
        late |= node.op.defines
        waits = node.op.has(Trait.BRANCHES) or (late and node.op.symbols & late)
        if waits or any(x.node in found for x in node.inputs):
            found[node] = None
    return found


def _stray(kinds: dict[Node[Op], Kind]) -> set[Node[Op]]:
    """The elementwise ops and views that neither follow a kernel nor lead to one.

    Such as those that decode boxes: to put their channels last would cost more than they do.
    """
    light = [node for node, kind in kinds.items() if kind in (Kind.POINTWISE, Kind.VIEW)]
    heavy = {node for node, kind in kinds.items() if kind != Kind.COLD}.difference(light)
    after, before = set(heavy), set(heavy)
    for node in light:
        if any(x.node in after and x.shape[2:] == node.output.shape[2:] for x in node.inputs):
            after.add(node)
    for node in reversed(light):
        if not before.isdisjoint(node.output.users):
            before.add(node)
    return {node for node in light if node.output.rank > 2} - after - before


def _flattens_for_linear(node: Node[Op], machine: Machine) -> bool:
    """Whether it flattens an image for a Linear, whose kernel can read the image as it lies."""
    if not isinstance(node.op, ops.Reshape) or len(node.output.users) != 1:
        return False
    (x,), (user,) = node.inputs, node.output.users
    is_image = x.rank == 4 and all(isinstance(dim, int) for dim in x.shape[1:])
    keeps_batch = x.shape[:1] == node.output.shape[:1]
    return is_image and keeps_batch and not x.is_stored and kind_of(user, machine) == Kind.LINEAR
