"""Writes the 8-bit form of a float graph."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from netc.ir import Array, DType, Graph, Node, Op, Value, ops
from netc.passes.quantize.channels import per_channel
from netc.passes.quantize.equalization import takes_factors
from netc.passes.quantize.filters import Filters
from netc.passes.quantize.grids import Grids
from netc.passes.quantize.placement import Placement


class Conversion:
    """Emits the nodes of `placement.graph` into `graph`, and leaves the former as it is.

    `floats` has the new value for each old one that is still computed in float.
    """

    def __init__(
        self, graph: Graph, placement: Placement, grids: Grids, filters: Mapping[Node[Op], Filters]
    ) -> None:
        self.graph, self.floats = graph, dict[Value, Value]()
        self._placement, self._grids, self._filters = placement, grids, filters
        self._bytes: dict[Value, Value] = {}
        for node in placement.graph.nodes:
            with graph.at(*node.origins):
                if node in placement.moved:
                    self._bytes[node.output] = node.op(*(self._bytes[x] for x in node.inputs))
                elif not isinstance(node.op, ops.Stored):
                    for old, new in zip(node.outputs, self._compute(node), strict=True):
                        self._define(old, new)

    def _compute(self, node: Node[Op]) -> tuple[Value, ...]:
        if node in self._placement.layers:
            return (self._integer_layer(node),)
        if takes_factors(node, self._placement.channels) and self._grids.factors is not None:
            return (self._equalized_layer(node),)
        return self.graph.add(node.op, *map(self._read, node.inputs)).outputs

    def _define(self, old: Value, new: Value) -> None:
        self.floats[old] = new
        if old not in self._placement.channels or (self._factors(old) == 1).all():
            new.blob = old.blob
        if old in self._placement.rounded:
            self._bytes[old] = ops.Quantize()(new, *self._grid(old))

    def _read(self, value: Value) -> Value:
        if value in self._bytes and value not in self._placement.exact:
            # One for each reader, so that it fuses into that reader.
            restored = ops.Dequantize()(self._bytes[value], *self._grid(value))
            if value not in self.floats and (self._factors(value) == 1).all():
                restored.blob = value.blob
            return restored
        if value not in self.floats:
            with self.graph.at(*value.node.origins):
                self.floats[value] = self.graph.add(value.node.op).output
        return self.floats[value]

    def _integer_layer(self, layer: Node[Op]) -> Value:
        x, y, (weights, bias, steps) = layer.inputs[0], layer.output, self._filters[layer]
        is_conv = isinstance(layer.op, ops.Conv)
        op = ops.IntegerConv(**layer.op.attributes) if is_conv else ops.IntegerLinear()
        zeros = self._grids.zeros[self._placement.channels[x]]
        sums = op(self._bytes[x], self.graph.constant(weights, DType.INT8), zeros)
        steps = steps / self._factors(y)
        return sums * per_channel(steps, y) + per_channel(bias * steps, y)

    def _equalized_layer(self, layer: Node[Op]) -> Value:
        """A float Conv, Linear or Scale between values that are divided by their factors."""
        x, weight, *bias = layer.inputs
        before, after = self._factors(x), self._factors(layer.output)
        if weight.rank == 1:
            scaled = weight.array * before / after
        else:
            groups, inputs = getattr(layer.op, "groups", 1), weight.array.shape[1]
            cells = weight.array.reshape(groups, len(after) // groups, inputs, -1)
            cells = cells * before.reshape(groups, 1, -1, 1) / after.reshape(groups, -1, 1, 1)
            scaled = cells.reshape(weight.array.shape)
        return layer.op(self._read(x), scaled, *(each.array / after for each in bias))

    def _factors(self, value: Value) -> Array:
        numbers, factors = self._placement.channels[value], self._grids.factors
        return np.ones(len(numbers), np.float32) if factors is None else factors[numbers]

    def _grid(self, value: Value) -> tuple[Value, Value]:
        numbers = self._placement.channels[value]
        index = per_channel(numbers, value) if self._grids.factors is None else numbers[0]
        scale, zero = self._grids.scales[index], self._grids.zeros[index]
        return self.graph.constant(scale), self.graph.constant(zero, DType.UINT8)
