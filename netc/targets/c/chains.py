"""Finds chains: runs of kernels that take turns on a large tensor, so that it stays in the cache.

library/chain.h says how they run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from netc.ir import Dim, Graph, Value
from netc.ir.dims import symbols
from netc.passes.schedule.buffers import Buffer
from netc.passes.schedule.fuse_separable import halves
from netc.passes.schedule.fused import Fused, pixels
from netc.passes.schedule.fusion import Step
from netc.passes.schedule.layout import Layout
from netc.passes.schedule.machine import Kind
from netc.passes.schedule.sizes import typical, typical_sizes

LARGE_BYTES = 4 << 20  # of a tensor; on smaller ones, chains gained nothing on a Zen 5
_WEIGHT_BYTES = 2 << 20  # of a whole chain, which have to stay in the cache as well
_LINKS = 32  # MAX_LINKS in chain.c

Owner: TypeAlias = Buffer | Value | None


class Link(NamedTuple):
    """The library's `Link`, without the slots."""

    step: Step
    y: int
    x: int
    operands: int
    has_window: bool


class Chain(NamedTuple):
    links: list[Link]
    whole: list[Value]  # what its steps read or write without a window
    bytes: Dim  # of its largest tensor with a window


class _Finder:
    def __init__(
        self, graph: Graph, steps: Sequence[Step], layout: Layout, owner: Callable[[Value], Owner]
    ) -> None:
        self.layout, self.owner, self.sizes = layout, owner, typical_sizes(graph)
        self.given_symbols = symbols(tuple(x.shape for x in graph.inputs.values()))
        self.steps = steps
        self.uses: dict[Owner, list[Step | None]] = {}  # None stands for the caller
        for x in (*graph.inputs.values(), *graph.outputs.values()):
            self.uses[owner(x)] = [None]
        for step in steps:
            for x in (*step.inputs, *step.nodes[-1].outputs):
                self.uses.setdefault(owner(x), []).append(step)

    def runs(self) -> Iterator[list[Step]]:
        run: list[Step] = []
        for step in self.steps:
            if not (joins := self._goes_by_rows(step)) or not self._follows(step, run):
                yield run
                run = []
            run += [step] if joins else []
            while len(run) > _LINKS or (run[1:] and sum(map(_weight_bytes, run)) > _WEIGHT_BYTES):
                cut = self._narrowest_cut(run)
                yield run[:cut]
                run = run[cut:]
        yield run

    def chain(self, run: list[Step]) -> Chain | None:
        """None if no tensor of it could have a window and be large."""
        written, inner = [self.owner(step.output) for step in run], self._inner(run)
        sizes = (self.layout.bytes(x.output) for x in run if self.owner(x.output) in inner)
        largest = max(sizes, key=lambda size: typical(size, self.sizes), default=0)
        if isinstance(largest, int) and largest < LARGE_BYTES:
            return None
        links = []
        for number, step in enumerate(run):
            x, operands = _reads(step)
            tensors = {owner: written.index(owner) for owner in written[:number]}
            bits = sum(1 << tensors[x] for x in tensors.keys() & map(self.owner, operands))
            first = -1 if x is None else tensors.get(self.owner(x), -1)
            y = written[number]
            links.append(Link(step, written.index(y), first, bits, y in inner))
        used = (x for step in run for x in (*step.inputs, step.output) if not x.is_stored)
        return Chain(links, [x for x in used if self.owner(x) not in inner], largest)

    def _inner(self, run: list[Step]) -> set[Owner]:
        """The tensors that only these steps use."""
        members, written = set(map(id, run)), (self.owner(step.output) for step in run)
        return {x for x in written if members.issuperset(map(id, self.uses[x]))}

    def _narrowest_cut(self, run: list[Step]) -> int:
        """The number of steps, close to all, that leaves the fewest bytes to those after them."""

        def left(count: int) -> int:
            inner, results = self._inner(run[:count]), (step.output for step in run[:count])
            sizes = {self.owner(y): typical(self.layout.bytes(y), self.sizes) for y in results}
            return sum(size for owner, size in sizes.items() if owner not in inner)

        return min(reversed(range(max(len(run) // 2, len(run) - 6), len(run))), key=left)

    def _goes_by_rows(self, step: Step) -> bool:
        """Whether its tasks follow the pixels of its result, at sizes that the inputs decide."""
        if step.kind in (Kind.COLD, Kind.VIEW, Kind.LINEAR):
            return False
        shapes = tuple(x.shape for x in (*step.inputs, step.output))
        return symbols(shapes) <= self.given_symbols and pixels(step.output) != 1

    def _follows(self, step: Step, run: list[Step]) -> bool:
        """Whether it reads the run's results only through its window, or at its own pixels."""
        written, y = {self.owner(earlier.output) for earlier in run}, step.output
        aliases = (x for x in step.inputs if self.layout.is_planar(x))
        others = (x for x in _reads(step)[1] if (x.shape[0], pixels(x)) != (y.shape[0], pixels(y)))
        return written.isdisjoint(map(self.owner, (*aliases, *others)))


def find_chains(
    graph: Graph, steps: Sequence[Step], layout: Layout, owner: Callable[[Value], Owner]
) -> list[Chain]:
    """`steps` are those that do any work, and `owner` says whose memory a value lies in."""
    finder = _Finder(graph, steps, layout, owner)
    return [chain for run in finder.runs() if (chain := finder.chain(run))]


def _reads(step: Step) -> tuple[Value | None, list[Value]]:
    """The tensor under its window, and the operands of its epilogue."""
    window, last = halves(step)
    first, epilogue = Fused.of(window or last), Fused.of(last).epilogue
    operands = [x for x in step.inputs if not x.is_stored and not set(epilogue).isdisjoint(x.users)]
    return first.x if first.core else None, operands


def _weight_bytes(step: Step) -> int:
    """About what they take once they are packed. Winograd's have a matrix for each point."""
    total = 0
    for node in step.nodes:
        if node.engine and len(node.inputs) > 1 and node.inputs[1].is_stored:
            weights, tile = node.inputs[1].array, dict(node.engine.config).get("tile", 1)
            side = weights.shape[-1] if weights.ndim == 4 else 1
            total += weights.nbytes * (tile + side - 1) ** 2 // side**2
    return total
