"""What the steps of one generated file share: its functions, layers and parts of the library."""

from __future__ import annotations

from collections.abc import Sequence

from netc.ir import Graph
from netc.passes.schedule.fusion import Step
from netc.passes.schedule.sizes import typical_sizes
from netc.targets.c import text
from netc.targets.c.memory import Memory
from netc.targets.c.weights import Tensor, Weights


class Unit:
    """Each thing is recorded as a step asks for it, and only once."""

    def __init__(self, graph: Graph, steps: Sequence[Step]) -> None:
        self.weights = Weights(is_untrained=graph.is_untrained)
        self.memory = Memory(graph, steps, self.weights)
        self.typical = typical_sizes(graph)
        self.parts: set[str] = set()  # of the library
        self.tiles: set[tuple[int, int]] = set()  # Winograd's, as (points, side)
        self.loops: dict[str, str] = {}  # the name of each function, by the text after it
        self.maps: dict[tuple[str, ...], int] = {}  # the number of each, from 1, by its body
        self.layers: list[str] = []
        self._layer_numbers: dict[object, int] = {}

    def loop(self, purpose: str, parameters: str, body: Sequence[str]) -> str:
        definition = text.function(f"({parameters})", body)
        return self.loops.setdefault(definition, f"{purpose}_{len(self.loops) + 1}")

    def map(self, body: Sequence[str]) -> int:
        self.parts.add("math")
        return self.maps.setdefault(tuple(body), len(self.maps) + 1)

    def layer(self, kernel: str, matrix: Tensor | None = None, **members: object) -> int:
        self.parts.add(kernel)
        size = matrix.bytes if matrix else 0
        initialiser = text.designated(kernel=f"&{kernel}", weight_bytes=size, **members)
        key = initialiser, matrix.identity if matrix else None
        if key not in self._layer_numbers:
            self._layer_numbers[key] = len(self.layers)
            self.layers.append(initialiser)
            self.weights.matrices += [matrix] if matrix else []
        return self._layer_numbers[key]
