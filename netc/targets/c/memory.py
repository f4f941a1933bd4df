"""Where each tensor lies while a net runs, and the statements that make room for it."""

from __future__ import annotations

from collections.abc import Sequence

from netc.ir import Dim, Graph, Value
from netc.ir.dims import symbols
from netc.passes.schedule import streams
from netc.passes.schedule.arena import Arena
from netc.passes.schedule.fusion import Step
from netc.passes.schedule.layout import Layout
from netc.passes.schedule.machine import Kind
from netc.targets.c.chains import find_chains
from netc.targets.c.elements import element
from netc.targets.c.machine import CPU
from netc.targets.c.sizes import Sizes
from netc.targets.c.views import Given, Scratch, View, moved
from netc.targets.c.weights import Weights


class Memory:
    def __init__(self, graph: Graph, steps: Sequence[Step], weights: Weights) -> None:
        self.layout, self._weights = Layout(steps, CPU), weights
        self.size = Sizes()
        self._inputs = {x: i for i, x in enumerate(graph.inputs.values())}
        self.given_symbols = symbols(tuple(x.shape for x in self._inputs))
        self.aliases: dict[Value, View] = {}
        for step in steps:
            if step.kind == Kind.COLD:
                self._find_alias(step)
        homes = {x: _in_arena(self.view(x)) for x in (*self._inputs, *self.aliases)}
        self.chains = find_chains(
            graph,
            [step for step in steps if not self._only_names(step)],
            self.layout,
            lambda x: None if (home := homes.get(x, x)) is None else self.layout.owner(home),
        )
        held = (
            (x, chain.links[0].step, chain.links[-1].step)
            for chain in self.chains
            for x in chain.whole
        )
        tasks = streams.schedule(steps, CPU)
        self._arena = Arena(graph, steps, tasks, self.layout, {}, homes, held)
        self.slot_count = len(self._arena.slots)
        self._scratch: dict[object, int] = {}
        self._born: set[object] = set()

    def view(self, value: Value) -> View:
        if value in self.aliases:
            return self.aliases[value]
        if value in self._inputs and self.layout.is_planar(value):
            return self.given(value)
        if value.is_stored or self.layout.is_planar(value):
            return View.dense(value, value.shape)
        return View.channels_last(value, self.layout.rows(value))

    def writable(self, value: Value) -> int:
        """The columns that its writer may fill: its own, and the padding if that follows them."""
        rows, channels = self.layout.rows(value), value.shape[1]
        columns = rows.stride - rows.first if rows.is_last else channels
        assert isinstance(columns, int)
        return columns

    def given(self, value: Value) -> View:
        """The caller's own array for an input."""
        return View.dense(Given(self._inputs[value], element(value.dtype).c_type), value.shape)

    def element_type(self, view: View) -> str:
        home = view.home
        return element(home.dtype).c_type if isinstance(home, Value) else home.element

    def pointer(self, view: View) -> str:
        home, element = view.home, self.element_type(view)
        if isinstance(home, Scratch):
            start = f"({element} *)slot(net, {home.slot})"
        elif isinstance(home, Given):
            start = f"(const {element} *)net->inputs[{home.position}].data"
        elif home.is_stored:
            start = f"(const {element} *)stored(net, {self._weights.store(home.array)})"
        else:
            start = f"({element} *)slot(net, {self.slot(home)})"
        return start if view.offset == 0 else f"{start} + {self.size(view.offset)}"

    def slot(self, value: Value) -> int:
        return self._arena.places[value].slot

    def scratch(self, key: object, element: str) -> Scratch:
        """The same slot for the same key."""
        if key not in self._scratch:
            self._scratch[key] = self.slot_count
            self.slot_count += 1
        return Scratch(self._scratch[key], element)

    def reserve(self, slot: int, size: Dim) -> str:
        return f"TRY(reserve(&net->slots[{slot}], {self.size(size, saturating=True)}));"

    def reservations(self) -> list[str]:
        """For all that the sizes of the inputs decide."""
        lines = []
        for slot, sizes in enumerate(self._arena.slots):
            fixed = max((size for size in sizes if isinstance(size, int)), default=0)
            varying = [size for size in sizes if set() < symbols(size) <= self.given_symbols]
            lines += [self.reserve(slot, size) for size in (fixed, *varying)]
        return lines

    def late_reservation(self, value: Value) -> list[str]:
        """For a tensor whose size the data decides, ahead of the first write to its memory."""
        owner, size = self.layout.owner(value), self.layout.bytes(value)
        if owner in self._born or symbols(size) <= self.given_symbols:
            return []
        self._born.add(owner)
        return [self.reserve(self.slot(value), size)]

    def _only_names(self, step: Step) -> bool:
        """Whether the step does nothing but give another view of memory that is written."""
        is_view = step.kind == Kind.VIEW or step.nodes[-1].outputs[0] in self.aliases
        return is_view and all(symbols(x.shape) <= self.given_symbols for x in step.inputs)

    def _find_alias(self, step: Step) -> None:
        (node,) = step.nodes
        if len(node.inputs) != 1 or not self.layout.is_planar(node.outputs[0]):
            return
        if (view := moved(node, self.view(node.inputs[0]))) is not None:
            self.aliases[node.output] = view


def _in_arena(view: View) -> Value | None:
    """The value whose memory it is, unless that is the caller's or the weights'."""
    return view.home if isinstance(view.home, Value) and not view.home.is_stored else None
