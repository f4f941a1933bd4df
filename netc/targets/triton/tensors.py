"""How generated code refers to tensors and sizes: views of the arena, weights by key, symbols."""

from __future__ import annotations

import numpy as np

from netc.ir import Array, Dim, Graph, Ints, Node, Op, Shape, Value
from netc.ir.dims import symbols
from netc.ir.types import pinned_shape
from netc.passes.schedule.arena import Arena
from netc.support.names import Namer
from netc.targets.python.helpers import Uses
from netc.targets.python.source import Code, Identifiers, call, dimension, literal, sequence


class Tensors:
    def __init__(self, graph: Graph, arena: Arena, identifiers: Identifiers) -> None:
        self.places = arena.places
        self.weights: dict[str, Array] = {}
        self.identifiers = identifiers
        self.uses = Uses()
        self.symbols: dict[str, str] = {}
        for x in graph.inputs.values():
            for dim in x.shape:
                for name in sorted(symbols(dim)):
                    self.symbol(name)
        self._scratch = arena.scratch
        self._key = Namer(reserved=["__metadata__"])
        self._keys: dict[tuple[Value, Shape | None, Ints | None, bool], str] = {}
        self._variables: dict[Value, str] = {}
        self._declarations: list[str] = []

    def symbol(self, name: str) -> str:
        if name not in self.symbols:
            self.symbols[name] = self.identifiers(name)
        return self.symbols[name]

    def dim(self, dim: Dim) -> Code:
        return dimension(dim, self.symbol)

    def source(self, value: Value) -> str:
        """A tensor of the value's own shape. The first use of a view declares its variable."""
        if value.is_stored:
            return self.weight(value)
        if value not in self._variables:
            self._variables[value] = self.identifiers(value.name)
            self._declarations.append(f"{self._variables[value]} = {self._view(value)}")
        return self._variables[value]

    def declarations(self) -> list[str]:
        """The declarations of the views first used since the last call."""
        due, self._declarations = self._declarations, []
        return due

    def weight(
        self,
        value: Value,
        role: str = "constant",
        shape: Shape | None = None,
        order: Ints | None = None,
        *,
        as_tf32: bool = False,
    ) -> str:
        """A stored value, saved in `shape` and then with its axes in `order`."""
        if (form := (value, shape, order, as_tf32)) not in self._keys:
            array = value.array.reshape(pinned_shape(value.shape if shape is None else shape, "it"))
            array = _rounded_to_tf32(array) if as_tf32 else array
            layer = value.node.origin.layer.encode("ascii", "backslashreplace").decode()
            key = self._keys[form] = self._key(f"{layer}.{role}")
            self.weights[key] = array if order is None else array.transpose(order)
        return f"weights[{literal(self._keys[form])}]"

    def scratch(self, node: Node[Op]) -> str:
        return f"plan.scratch({self._scratch[node]})"

    def _view(self, value: Value) -> str:
        place = self.places[value]
        common = str(place.slot), literal(value.dtype), sequence(map(self.dim, value.shape))
        if place.is_planar:
            return call("plan.planes", *common)
        stride = None if place.stride == value.shape[1] else place.stride
        return call("plan.pixels", *common, stride=stride, first=place.first or None)


def _rounded_to_tf32(array: Array) -> Array:
    """Rounds to the nearest number with ten bits of mantissa."""
    bits = (array.view(np.int32) + 0x1000) & -0x2000
    return np.where(np.isnan(array), array, bits.view(np.float32))
