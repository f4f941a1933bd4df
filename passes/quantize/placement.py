"""Decides which values have an 8-bit form, given the layers that run in integers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import TypeAlias

from netc.ir import Graph, Node, Op, Trait, Value, ops
from netc.ir.dims import product
from netc.passes.quantize.channels import Channels

Test: TypeAlias = Callable[[Node[Op]], bool]

_LAYERS = ops.Convolution | ops.Linear
_WINDOWS = ops.AvgPool | ops.GlobalAvgPool | ops.ReduceMean | ops.LRN


def can_be_integer(node: Node[Op], channels: Channels) -> bool:
    """Whether this is a Conv, or a Linear of rows, with constant weights."""
    is_layer = type(node.op) is ops.Conv or (type(node.op) is ops.Linear and node.output.rank == 2)
    return is_layer and node.inputs[0] in channels and all(x.is_constant for x in node.inputs[1:])


def is_decision(node: Node[Op]) -> bool:
    """Whether it picks boxes, classes or items, so that two runs' results may not line up."""
    gives_indices = node.op.has(Trait.GIVES_INDICES) and not isinstance(node.op, ops.Pool)
    return gives_indices or bool(node.op.defines)


def judged_values(graph: Graph) -> list[Value]:
    """Where the error is measured: at the outputs, and at what each decision is made from."""
    readers = (node for node in graph.nodes if isinstance(node.op, ops.Output) or is_decision(node))
    return _comparable(x for node in readers for x in node.inputs)


def joined_heads(graph: Graph) -> list[Value]:
    """The parts that are concatenated into the judged values, as an SSD's heads are."""
    joined = _upstream(graph, judged_values(graph), _is_in_head)
    return _comparable(x for n in graph.find(ops.Concat) if n.output in joined for x in n.inputs)


def _comparable(values: Iterable[Value]) -> list[Value]:
    computed = (x for x in dict.fromkeys(values) if x.dtype.is_float and x.node.inputs)
    return [x for x in computed if not is_decision(x.node)]


class Placement:
    """With `rounds_sums`, the result of each integer convolution but a head has 8 bits too.

    `rounded` are the values with an 8-bit form, and `moved` the nodes that act on such forms alone.
    The other readers of a rounded value share its form, unless it is in `exact`.
    """

    def __init__(
        self, graph: Graph, channels: Channels, layers: Collection[Node[Op]], rounds_sums: bool
    ) -> None:
        self.graph, self.channels, self.layers = graph, channels, layers
        self._position = {node: index for index, node in enumerate(graph.nodes)}
        indices = [node.inputs[i] for node in graph.nodes for i in node.op.index_operands]
        heads = _upstream(self.graph, [*judged_values(graph), *indices], _is_in_head)
        convolutions = (node for node in layers if rounds_sums and isinstance(node.op, ops.Conv))
        sums = {_activated(node.output) for node in convolutions} - heads
        self.given = self._ahead_of_layers()
        self.exact = heads | (self._read_by_float_layers() - sums) | self.given
        self.rounded = sums | {node.inputs[0] for node in layers} | self._stored_between_layers()
        self.moved: set[Node[Op]] = set()
        self._spread_through_movers()

    def is_read(self, value: Value) -> bool:
        """Whether the 8-bit form of a value is computed with, and not only moved."""
        return value in self.rounded and not self.moved.issuperset(value.users)

    def _read_by_float_layers(self) -> set[Value]:
        kept = (n for n in self.graph.nodes if isinstance(n.op, _LAYERS) and n not in self.layers)
        return _upstream(self.graph, (n.inputs[0] for n in kept), self.channels.movers.__contains__)

    def _ahead_of_layers(self) -> set[Value]:
        """The inputs and their preprocessing, whose floats are there anyway."""
        results = (node.output for node in self.graph.nodes if isinstance(node.op, _LAYERS))
        values = {value for node in self.graph.nodes for value in node.outputs}
        return values - _downstream(self.graph, results, lambda _: True)

    def _stored_between_layers(self) -> set[Value]:
        """What goes through memory on the way from one integer layer to another."""
        after = _downstream(self.graph, (node.output for node in self.layers), self._is_light)
        before = _upstream(self.graph, (node.inputs[0] for node in self.layers), self._is_light)
        return set(filter(self._is_stored, (after & before) - self.exact))

    def _is_light(self, node: Node[Op]) -> bool:
        is_mover = node in self.channels.movers
        return is_mover or node.op.has(Trait.POINTWISE) or isinstance(node.op, _WINDOWS)

    def _is_stored(self, value: Value) -> bool:
        """Whether it is an image that its reader cannot take from its producer's registers."""
        if value not in self.channels or product(value.shape[2:]) == 1:
            return False
        reader, *others = value.users
        if others or value.node in self.channels.movers or not reader.op.has(Trait.POINTWISE):
            return True
        computed = (x.node for x in reader.inputs if not x.is_stored)
        return value.node is not max(computed, key=self._position.__getitem__)

    def _spread_through_movers(self) -> None:
        """Rounds as early as the movers allow, and goes back to floats as late."""
        movers = [
            node
            for node in self.graph.nodes
            if node in self.channels.movers
            and node.output not in self.exact
            and not self.exact.issuperset(node.inputs)
        ]
        for node in reversed(movers):
            if node.output in self.rounded:
                self.rounded.update(node.inputs)
        for node in movers:
            if self.rounded.issuperset(node.inputs):
                self.rounded.add(node.output)
                self.moved.add(node)


def _upstream(graph: Graph, values: Iterable[Value], passes: Test) -> set[Value]:
    """The values, and what they are made from by the nodes that pass."""
    found = set(values)
    for node in reversed(graph.nodes):
        if not found.isdisjoint(node.outputs) and passes(node):
            found.update(node.inputs)
    return found


def _downstream(graph: Graph, values: Iterable[Value], passes: Test) -> set[Value]:
    found = set(values)
    for node in graph.nodes:
        if not found.isdisjoint(node.inputs) and passes(node):
            found.update(node.outputs)
    return found


def _is_in_head(node: Node[Op]) -> bool:
    """Whether the rounding of an operand would show in the result, averaged with no other."""
    is_softmax = isinstance(node.op, ops.Softmax | ops.LogSoftmax)
    return is_softmax or node.op.has(Trait.POINTWISE | Trait.MOVES)


def _activated(value: Value) -> Value:
    """The value after its ReLU or ReLU6, which the rounding to 8 bits can do by clipping."""
    while len(value.users) == 1:
        (reader,) = value.users
        if reader.op != ops.ReLU() and not (isinstance(reader.op, ops.Clip) and reader.op.low == 0):
            break
        value = reader.output
    return value
