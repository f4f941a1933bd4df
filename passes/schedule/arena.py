"""Gives every tensor a place in one arena. A slot is used again once its tenant is surely dead.

With several streams, "earlier in the list" is not enough: each access of the old tenant must be
ordered before each write of the new one by the waits that the schedule has anyway.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from netc.ir import Dim, Graph, Node, Op, Value
from netc.passes.schedule.buffers import Buffer
from netc.passes.schedule.fusion import Step
from netc.passes.schedule.layout import Layout
from netc.passes.schedule.machine import Kind, kind_of_group
from netc.passes.schedule.sizes import typical, typical_sizes
from netc.passes.schedule.streams import START, Clock, Task, earliest, latest, precedes

_SEARCHED = 64  # slots, the most recently used; it keeps a very wide network linear


class Place(NamedTuple):
    """Channels last, `stride` elements to a pixel from column `first` on, unless planar."""

    slot: int
    stride: Dim
    first: int = 0
    is_planar: bool = False


@dataclass(eq=False)
class _Tenant:
    size: Dim  # in bytes
    writes: list[Clock] = field(default_factory=list)  # when each writer begins
    dead: Clock = START
    is_pinned: bool = False  # it is written before the replay or read after it
    slot: int = -1


class Arena:
    def __init__(
        self,
        graph: Graph,
        steps: Sequence[Step],
        tasks: Sequence[Task],
        layout: Layout,
        scratch: Mapping[Node[Op], Dim],
        aliases: Mapping[Value, Value | None] | None = None,
        held: Iterable[tuple[Value, Step, Step]] = (),
    ) -> None:
        """`scratch` has the bytes that some tasks need for themselves, by one of their nodes.

        `aliases` gives the value in whose memory another is read, or None for memory elsewhere.
        `held` has values that must keep their memory from one step through another.
        """
        self.slots: list[dict[Dim, None]] = []  # each is as large as the largest of its sizes
        self._layout, self._aliases = layout, aliases or {}
        self._tenants: dict[Buffer | Value | Node[Op], _Tenant] = {}
        self._values: dict[Value, _Tenant] = {}
        self._find_lives(graph, steps, tasks, scratch)
        by_node = {task.step.nodes[0]: task for task in tasks}
        for value, first, last in held:
            tenant = self._tenant(value)
            tenant.writes.append(by_node[first.nodes[0]].begins)
            tenant.dead = latest([tenant.dead, by_node[last.nodes[0]].ends])
        self._assign(typical_sizes(graph))
        self.places = {value: self._place(value, t.slot) for value, t in self._values.items()}
        self.scratch = {node: self._tenants[node].slot for node in scratch}

    def _find_lives(
        self,
        graph: Graph,
        steps: Sequence[Step],
        tasks: Sequence[Task],
        scratch: Mapping[Node[Op], Dim],
    ) -> None:
        for x in graph.inputs.values():
            self._tenant(x).writes.append(START)
            self._tenant(x).is_pinned = True
        for task in tasks:
            # An op writes all its results, whether or not they are read.
            results = dict.fromkeys((*task.step.outputs, *task.step.nodes[-1].outputs))
            written = [self._tenant(y) for y in results]
            for node in filter(scratch.__contains__, task.step.nodes):
                written.append(self._tenants.setdefault(node, _Tenant(scratch[node])))
            for tenant in written:
                tenant.writes.append(task.begins)
            for tenant in (
                *written,
                *(self._tenant(x) for x in task.step.inputs if not x.is_stored),
            ):
                tenant.dead = latest([tenant.dead, task.ends])
        late = [x for step in steps if step.kind == Kind.DYNAMIC for x in step.inputs]
        for x in (*late, *graph.outputs.values()):
            if not x.is_stored and kind_of_group(x.node) != Kind.DYNAMIC:
                self._tenant(x).is_pinned = True

    def _tenant(self, value: Value) -> _Tenant:
        if (home := self._aliases.get(value, value)) is None:
            return _Tenant(0)
        if (key := self._layout.owner(home)) not in self._tenants:
            self._tenants[key] = _Tenant(self._layout.bytes(home))
        return self._values.setdefault(value, self._tenants[key])

    def _assign(self, sizes: Mapping[str, int]) -> None:
        """In the order of their first writes, each tenant takes the free slot that fits best."""
        leaving: list[_Tenant] = []
        room: list[int] = []
        for tenant in self._tenants.values():
            born = earliest(tenant.writes)
            size = typical(tenant.size, sizes)
            free = [old for old in leaving[-_SEARCHED:] if precedes(old.dead, born)]
            if free:
                old = min(free, key=lambda t: (room[t.slot] < size, abs(room[t.slot] - size)))
                del leaving[leaving.index(old, -_SEARCHED)]
                tenant.slot = old.slot
            else:
                tenant.slot = len(self.slots)
                self.slots.append({})
                room.append(0)
            self.slots[tenant.slot][tenant.size] = None
            room[tenant.slot] = max(room[tenant.slot], size)
            if not tenant.is_pinned:
                leaving.append(tenant)

    def _place(self, value: Value, slot: int) -> Place:
        stride, first, _ = self._layout.rows(value)
        return Place(slot, stride, first, self._layout.is_planar(value))
