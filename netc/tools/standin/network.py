"""A model, the programs compiled for it so far, and the parameters that its caller has changed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np

from netc.frontends.caffe.outputs import distinct_names
from netc.frontends.model import Model, SourceLayer
from netc.frontends.reading import Part
from netc.ir import Array, Blob, Ints, ops
from netc.support.diagnostics import Report
from netc.tools.standin.lowered import Lowered, Prepared
from netc.tools.standin.memory import Parameter
from netc.tools.standin.runtimes import Program, Runtime
from netc.tools.standin.source import Source

Shapes: TypeAlias = tuple[Ints, ...]
Key: TypeAlias = tuple[int, int]  # of a parameter: its layer's position, and its index there

_MOST_PROGRAMS = 32  # each holds a copy of its weights
_MOST_GRAPHS = 8  # of one part
_MOST_SHAPES = 1024


class Network:
    """Runs any part of a model. `check` sees each newly lowered part, and may raise or warn.

    A part is compiled for the exact shapes that it first runs on, which is fastest. Given others,
    it is compiled once more, for all the sizes that it allows.
    """

    def __init__(
        self, source: Source, runtime: Runtime, check: Callable[[Model, Report], None]
    ) -> None:
        self.source, self.runtime, self._check = source, runtime, check
        self.outline = source.outline()
        self.model, self.layers = self.outline.model, self.outline.model.layers
        self.names = distinct_names([layer.origin.layer for layer in self.layers])
        self.parameters: dict[Key, Parameter] = {}  # those that the caller can reach
        self.states: dict[Blob, Array] = {}  # of recurrent layers, as their last runs left them
        self._values: dict[Key, Array] = {}  # what each held at the last `refresh`
        self._changes: dict[Key, Array] = {}
        self._graphs: dict[Part, list[Lowered]] = {}
        self._prepared: dict[tuple[Part, Shapes, tuple[Blob, ...]], Prepared] = {}
        self._first_shapes: dict[Part, Shapes] = {}
        self._programs: dict[tuple[Lowered, tuple[Blob, ...]], Program] = {}

    def saved_parameter(self, key: Key, values: Array) -> Parameter:
        """Adds a parameter that counts as changed only once it differs from these `values`."""
        if key not in self.parameters:
            self.parameters[key], self._values[key] = Parameter(values), values
        return self.parameters[key]

    def replace_parameters(self, position: int, parameters: Sequence[Parameter]) -> None:
        """Gives a layer these blobs in place of all that it had."""
        old = [self._changes.pop(key) for key in sorted(self._changes) if key[0] == position]
        self.parameters = {key: x for key, x in self.parameters.items() if key[0] != position}
        new = [parameter.settle() for parameter in parameters]
        for index, parameter in enumerate(parameters):
            key = position, index
            self.parameters[key] = parameter
            self._values[key] = self._changes[key] = new[index]
        if len(old) != len(new) or not all(map(np.array_equal, old, new)):
            self._forget()  # and not for a program that sets the same table for every frame

    def is_fed(self, layer: SourceLayer) -> bool:
        """Whether the caller gives a layer's tops. Some layers without bottoms compute theirs."""
        if layer.bottoms:
            return False
        nodes = (node for node in self.model.graph.nodes if not isinstance(node.op, ops.Input))
        return not any(x.blob in layer.tops for node in nodes for x in node.outputs)

    def part(self, positions: Iterable[int]) -> Part:
        """Returns the part made of these layers. It is given what they read and do not write."""
        positions, given, written = tuple(positions), dict[Blob, None](), set[Blob]()
        for layer in (self.layers[i] for i in positions):
            given.update((blob, None) for blob in layer.reads if blob not in written)
            written.update(layer.tops, layer.aliases)
        return Part(positions, tuple(given), ())

    def refresh(self) -> None:
        """Drops what edits of parameters, or a change of the runtime, have made out of date."""
        if self.runtime.refresh():
            self._forget()
        for key, parameter in self.parameters.items():
            if (values := parameter.settle()) is not self._values.get(key):
                self._values[key] = self._changes[key] = values
                self._forget()

    def prepare(self, part: Part, shapes: Shapes, wanted: tuple[Blob, ...]) -> Prepared:
        """Returns the part with a program for the `wanted` blobs, if there are any."""
        if (found := self._prepared.get(key := (part, shapes, wanted))) is None:
            if len(self._prepared) >= _MOST_SHAPES:
                self._prepared.clear()
            lowered, sizes = self._graph(part, shapes)
            if wanted:
                self._first_shapes.setdefault(part, shapes)
                wanted += lowered.states
            program = self._program(lowered, wanted) if wanted else None
            outputs = tuple(zip(wanted, lowered.output_names(wanted), strict=True))
            found = self._prepared[key] = Prepared(lowered, sizes, program, outputs)
        return found

    def _program(self, lowered: Lowered, wanted: tuple[Blob, ...]) -> Program:
        if (lowered, wanted) not in self._programs:
            if len(self._programs) >= _MOST_PROGRAMS:
                del self._programs[next(iter(self._programs))]
                self._prepared.clear()
            self._programs[lowered, wanted] = self.runtime.load(lowered.graph_for(wanted))
        return self._programs[lowered, wanted]

    def _forget(self) -> None:
        for cache in (self._graphs, self._prepared, self._programs):
            cache.clear()

    def _graph(self, part: Part, shapes: Shapes) -> tuple[Lowered, dict[str, int]]:
        """Returns a graph of the part that takes these shapes, and the values of its symbols."""
        graphs = self._graphs.setdefault(part, [])
        for lowered in graphs:
            if (sizes := lowered.sizes_for(shapes)) is not None:
                return lowered, sizes
        report, chosen = Report(), set(part.layers)
        model = self.source.lower(
            report,
            part=part,
            input_shapes=dict(zip((blob.name for blob in part.given), shapes, strict=True)),
            dynamic=self._first_shapes.get(part, shapes) != shapes,
            set_blobs={
                f"{self.names[position]}:{index}": values
                for (position, index), values in self._changes.items()
                if position in chosen
            },
        )
        self._check(model, report)
        lowered = Lowered(model, part.given)
        graphs[:] = *graphs[1 - _MOST_GRAPHS :], lowered
        return lowered, lowered.sizes_for(shapes) or {}
