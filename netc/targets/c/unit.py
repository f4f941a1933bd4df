"""What the steps of one generated file share: its functions, layers and parts of the library."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from netc.ir import Graph
from netc.passes.schedule.fusion import Step
from netc.passes.schedule.sizes import typical_sizes
from netc.targets.c import text
from netc.targets.c.memory import Memory
from netc.targets.c.weights import Tensor, Weights


class Kernel(NamedTuple):
    """A `Kernel` of the library, and the stem of its file in `kernels/`."""

    name: str
    file: str

    @classmethod
    def named(cls, name: str) -> Kernel:
        """The one that has a file to itself."""
        return cls(name, name)


class Unit:
    """Each thing is recorded as a step asks for it, and only once."""

    def __init__(self, graph: Graph, steps: Sequence[Step]) -> None:
        self.weights = Weights(is_untrained=graph.is_untrained)
        self.memory = Memory(graph, steps, self.weights)
        self.typical = typical_sizes(graph)
        self.sources: set[str] = set()  # the files of the library that it names
        self.kernels: dict[str, None] = {}
        self.loops: dict[str, str] = {}  # the name of each function, by the text after it
        self.maps: dict[tuple[str, ...], str] = {}  # the name of each, by its body
        self.layers: list[str] = []
        self._layer_numbers: dict[object, int] = {}

    def loop(self, purpose: str, parameters: str, body: Sequence[str]) -> str:
        definition = text.function(f"({parameters})", body)
        return self.loops.setdefault(definition, f"{purpose}_{len(self.loops) + 1}")

    def map(self, body: Sequence[str]) -> str:
        self.sources.add("vector_math.h")
        return self.maps.setdefault(tuple(body), f"map_{len(self.maps) + 1}")

    def initialiser(
        self, kernel: Kernel, matrix: Tensor | None, members: Mapping[str, object]
    ) -> str:
        """A `Layer` that runs on this kernel."""
        self.sources.add(f"kernels/{kernel.file}.c")
        self.kernels[kernel.name] = None
        size = matrix.bytes if matrix else 0
        return text.designated(kernel=f"&{kernel.name}", weight_bytes=size, **members)

    def layer(self, kernel: Kernel, matrix: Tensor | None = None, **members: object) -> int:
        """Adds a row to the table of layers, and returns its number."""
        initialiser = self.initialiser(kernel, matrix, members)
        key = initialiser, matrix.identity if matrix else None
        if key not in self._layer_numbers:
            self._layer_numbers[key] = len(self.layers)
            self.layers.append(initialiser)
            self.weights.matrices += [matrix] if matrix else []
        return self._layer_numbers[key]
