"""A part of a net as a graph, and one run of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from netc.frontends.model import Model
from netc.ir import Array, Blob, Expr, Graph, Ints, Shape, Value, interpreter, ops
from netc.ir.dims import substitute, symbols
from netc.passes.rewriter import prune
from netc.support.names import Namer
from netc.tools.standin.runtimes import Program


class Lowered:
    """The unoptimised graph of a part. Its inputs may have symbolic sizes."""

    def __init__(self, model: Model, given: Sequence[Blob]) -> None:
        self.model = model
        self.values = {x.blob: x for node in model.graph.nodes for x in node.outputs if x.blob}
        self.input_names = [blob.name for blob in given]
        # The final values of the hidden states that a part keeps.
        self.states = tuple(Blob(x, 1) for x in model.graph.inputs if x not in self.input_names)

    @cached_property
    def selections(self) -> set[Blob]:
        """The tops of layers, such as Proposal, in which the data decides the number of rows."""
        origins = {node.origin for node in self.model.graph.nodes if node.op.defines}
        return {top for x in self.model.layers if x.origin in origins for top in x.tops}

    def sizes_for(self, shapes: Sequence[Ints]) -> dict[str, int] | None:
        """Returns the value of each symbol for inputs of these shapes; None if they do not fit."""
        graph, sizes = self.model.graph, dict[str, int]()
        inputs = graph.inputs
        for name, shape in zip(self.input_names, shapes, strict=True):
            _bind(inputs[name].shape, shape, sizes)
            if substitute(inputs[name].shape, sizes) != shape:
                return None
        return sizes if all(each.holds(sizes) for each in graph.requirements) else None

    def output_names(self, wanted: Sequence[Blob]) -> list[str]:
        fresh = Namer(self.model.graph.inputs)
        return [fresh(blob.name or "top") for blob in wanted]

    def graph_for(self, wanted: Sequence[Blob]) -> Graph:
        """Returns a copy of the graph whose outputs are these blobs."""
        graph = self.model.graph.copy()
        prune(graph, lambda node: not isinstance(node.op, ops.Output))
        values = {x.blob: x for node in graph.nodes for x in node.outputs}
        for blob, name in zip(wanted, self.output_names(wanted), strict=True):
            graph.add_output(name, values[blob])
        graph.source = graph
        return graph


class Prepared(NamedTuple):
    """A part that is ready for given blobs of certain shapes."""

    lowered: Lowered
    sizes: dict[str, int]  # of the graph's symbols
    program: Program | None
    outputs: tuple[tuple[Blob, str], ...]  # the program's

    def shape(self, blob: Blob) -> Ints:
        """Returns a blob's shape before any run. As in Caffe, a count of rows is 1 until then."""
        shape = self.lowered.values[blob].shape
        return _numbers(substitute(shape, {**dict.fromkeys(symbols(shape), 1), **self.sizes}))

    def run(self, inputs: Mapping[str, Array], results: dict[Blob, Array]) -> None:
        """Adds the program's outputs to `results`."""
        if self.program:
            found = self.program(inputs)
            for blob, name in self.outputs:
                results[blob] = found[name]


class Run:
    """Runs a part, and keeps its blobs. Those that the program did not give come from NumPy."""

    def __init__(self, prepared: Prepared, inputs: Mapping[str, Array]) -> None:
        """The `inputs` must not change afterwards."""
        self.lowered, self._sizes, self._inputs = prepared.lowered, prepared.sizes, inputs
        self.results: dict[Blob, Array] = {}
        self._arrays: dict[Value, Array] = {}
        self._trace: Iterator[tuple[Value, Array]] | None = None
        prepared.run(inputs, self.results)

    def value(self, blob: Blob) -> Array:
        if (array := self.results.get(blob)) is not None:
            return array
        value = self.lowered.values[blob]
        return self.arrays(value)[value]

    def shape(self, blob: Blob) -> Ints:
        if (array := self.results.get(blob)) is not None:
            return array.shape
        values, sizes = self.lowered.values, dict(self._sizes)
        for known, array in self.results.items():
            _bind(values[known].shape, array.shape, sizes)
        shape = substitute(values[blob].shape, sizes)
        return self.value(blob).shape if symbols(shape) else _numbers(shape)

    def arrays(self, until: Value | None = None) -> Mapping[Value, Array]:
        """Returns every value of the graph, or at least those up to `until`."""
        if until not in self._arrays:
            # It goes on from the program's own results, so that rows of both kinds correspond.
            results = self.results
            trace = self._trace or interpreter.trace(
                self.lowered.model.graph,
                self._inputs,
                lambda value, array: results.get(value.blob, array) if value.blob else array,
            )
            self._trace = None  # an interrupted generator cannot go on
            for value, array in trace:
                self._arrays[value] = array
                if value is until:
                    break
            self._trace = trace
        return self._arrays


def _bind(shape: Shape, extents: Ints, sizes: dict[str, int]) -> None:
    for dim, extent in zip(shape, extents, strict=False):
        if isinstance(dim, Expr) and dim.name:
            sizes.setdefault(dim.name, extent)


def _numbers(shape: Shape) -> Ints:
    return tuple(dim for dim in shape if isinstance(dim, int))
