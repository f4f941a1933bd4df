"""The shapes and costs of a model's layers, as its source has them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from netc.driver.outline import Outline
from netc.frontends.model import SourceLayer
from netc.ir import Dim, Expr, Graph, Node, Op, Origin, Shape, Value, cost, ops
from netc.ir.dims import product, substitute, symbols

_BYTES = 4  # Caffe holds every blob in float32


class Cost(NamedTuple):
    """None stands for a figure that depends on the size of an input."""

    parameters: int
    flops: int | None
    memory: int | None  # in bytes


class Row(NamedTuple):
    layer: SourceLayer
    shapes: list[Shape | None]  # of its tops
    cost: Cost | None  # None where it could not be lowered
    is_supported: bool


class Survey(NamedTuple):
    name: str
    weights: Path | None
    inputs: dict[str, Shape]
    outputs: dict[str, Shape]
    assumed: dict[str, int]  # a symbolic batch, and the number of boxes that a detector finds
    rows: list[Row]

    @classmethod
    def of(cls, outline: Outline) -> Survey:
        graph = outline.model.graph
        counter = _Counter(graph)
        rows = []
        for layer in outline.model.layers:
            shapes = [outline.shapes.get(top) for top in layer.tops]
            is_lowered = layer.supported and (not shapes or shapes != [None] * len(shapes))
            figures = counter.count(layer, shapes) if is_lowered else None
            rows.append(Row(layer, shapes, figures, outline.is_supported(layer)))
        inputs, outputs = _shapes(graph.inputs), _shapes(graph.outputs)
        return cls(graph.name, outline.model.weights, inputs, outputs, counter.sizes, rows)

    @property
    def total(self) -> Cost:
        costs = [row.cost for row in self.rows if row.cost]
        flops, memory = _sum(c.flops for c in costs), _sum(c.memory for c in costs)
        return Cost(sum(c.parameters for c in costs), flops, memory)


class _Counter:
    """Counts a shared parameter where it is first used, and a blob where it is first written."""

    def __init__(self, graph: Graph) -> None:
        leading = (x.shape[0] for x in graph.inputs.values() if x.rank)
        batches = [dim.name for dim in leading if isinstance(dim, Expr) and dim.name]
        finds = [name for node in graph.nodes for name in sorted(node.op.defines)]
        self.sizes = dict.fromkeys(batches + finds, 1)
        self._seen: set[Value] = set()
        self._nodes: dict[Origin, list[Node[Op]]] = defaultdict(list)
        for node in graph.nodes:
            self._nodes[node.origin].append(node)

    def count(self, layer: SourceLayer, shapes: list[Shape | None]) -> Cost:
        fresh = {*map(_owner, layer.parameters.values())} - self._seen
        self._seen |= fresh
        parameters = sum(self._number(value.type.size) or 0 for value in fresh)
        overwritten = {blob.name for blob in layer.bottoms}
        memory = sum(
            _BYTES * product(shape)
            for top, shape in zip(layer.tops, shapes, strict=True)
            if shape is not None and top.name not in overwritten
        )
        flops = cost.total(self._nodes.pop(layer.origin, []))
        return Cost(parameters, self._number(flops), self._number(memory))

    def _number(self, dim: Dim) -> int | None:
        known = None if symbols(dim) - self.sizes.keys() else substitute(dim, self.sizes)
        return known if isinstance(known, int) else None


def _owner(parameter: Value) -> Value:
    """A layer may see a shared blob in another shape."""
    return view.inputs[0] if (view := parameter.produced_by(ops.Reshape)) else parameter


def _shapes(values: Mapping[str, Value]) -> dict[str, Shape]:
    return {name: value.shape for name, value in values.items()}


def _sum(figures: Iterable[int | None]) -> int | None:
    numbers = list(figures)
    return None if None in numbers else sum(filter(None, numbers))
