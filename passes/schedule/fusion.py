"""Joins groups by a rule. It alone reorders nodes, to keep the members of a group together."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from netc.ir import Graph, Node, Op, Value
from netc.ir.schedule import Group
from netc.passes.context import Context
from netc.passes.rewriter import Declined
from netc.passes.schedule.machine import Kind

_LARGEST = 64  # nodes in a group; a longer chain would only slow the kernel's compiler


class Step(NamedTuple):
    """A group with its members, in order."""

    kind: Kind
    nodes: list[Node[Op]]

    @property
    def output(self) -> Value:
        """The one result of a kernel."""
        return self.nodes[-1].output

    @property
    def inputs(self) -> list[Value]:
        own = set(self.nodes)
        return list(dict.fromkeys(x for n in self.nodes for x in n.inputs if x.node not in own))

    @property
    def outputs(self) -> list[Value]:
        own = set(self.nodes)
        return [y for node in self.nodes for y in node.outputs if not own.issuperset(y.users)]


Rule: TypeAlias = Callable[[Step, Step], Kind | Declined | None]


def grouped(kind: Kind, nodes: list[Node[Op]]) -> list[Node[Op]]:
    group = Group(kind)
    for node in nodes:
        node.group = group
    return nodes


def steps(graph: Graph) -> dict[Group, Step]:
    found: dict[Group, Step] = {}
    for node in graph.nodes:
        if group := node.group:
            found.setdefault(group, Step(Kind(group.kind), [])).nodes.append(node)
    return found


def fuse(graph: Graph, context: Context, rule: Rule) -> bool:
    """Joins each producer to its consumer where `rule(producer, consumer)` gives their joint kind.

    A producer joins only where nothing else reads it, so it can always move down to its consumer.
    The walk goes backwards: every reader has found its group by the time that a producer is asked.
    """
    found = steps(graph)
    count = len(found)
    for group, producer in reversed(list(found.items())):
        if producer.kind in (Kind.COLD, Kind.DYNAMIC, Kind.VIEW):
            continue
        readers = list(dict.fromkeys(user.group for user in producer.output.users))
        into = next(filter(None, readers), None)
        if into is None or not (outcome := rule(producer, found[into])):
            continue
        if len(readers) > 1:
            outcome = Declined(f"`{producer.output.name}` is also needed as it is")
        elif len(producer.nodes) + len(found[into].nodes) > _LARGEST:
            outcome = Declined("the kernel would be too long")
        if isinstance(outcome, Declined):
            context.declined.append((producer.nodes[-1].origin, outcome.reason))
            continue
        for node in producer.nodes:
            node.group = into
        found[into] = Step(outcome, found.pop(group).nodes + found[into].nodes)
    if len(found) < count:
        _regroup(graph, list(found.values()))
    return len(found) < count


def _regroup(graph: Graph, fused: list[Step]) -> None:
    by_last = {step.nodes[-1]: step for step in fused}
    nodes = []
    for node in graph.nodes:
        if step := by_last.get(node):
            nodes += step.nodes
        elif not node.group:
            nodes.append(node)
    for step in fused:
        grouped(step.kind, step.nodes)
    graph.nodes = nodes
