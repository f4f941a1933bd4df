"""The SSA graph: a flat, ordered list of nodes whose values know their uses."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from netc.ir.dims import Dim, Expr, Shape
from netc.ir.op import Op
from netc.ir.ops.elementwise import Add, And, Cast, Div, Greater, Mul, Neg, Not, Or, Sub
from netc.ir.ops.leaves import Arange, Constant, Input, Output, Size, Stored
from netc.ir.ops.shape import Reshape, Slice, Transpose
from netc.ir.schedule import Engine, Group
from netc.ir.types import Array, DType, Tensor
from netc.support.source import Span

if TYPE_CHECKING:
    from netc.ir.requirements import Requirement

OpT = TypeVar("OpT", bound=Op, covariant=True)
Kind = TypeVar("Kind", bound=Op)
Operand: TypeAlias = "Value | float | Expr | Array"


class Origin(NamedTuple):
    """A layer of the source model."""

    layer: str
    type: str
    span: Span | None = None

    def __str__(self) -> str:
        return f"`{self.type}` layer `{self.layer}`"


class Blob(NamedTuple):
    """One state of a source blob. Each layer that works in place makes the next version."""

    name: str
    version: int = 0


class BlobSlot(NamedTuple):
    """One blob of a source layer, as a weights file holds it."""

    values: Array  # where a parameter has the values, only their shape counts
    parameter: tuple[str, int] | None  # its `layer` and `index`


def _binary(op: Op, *, swapped: bool = False) -> Callable[[Value, Operand], Value]:
    return (lambda a, b: op(b, a)) if swapped else (lambda a, b: op(a, b))


class Value:
    """One result of a node. Arithmetic on values emits nodes at the end of their graph."""

    __slots__ = ("blob", "buffer", "node", "type", "users")
    __array_ufunc__ = None  # so that `array * value` comes here and not to NumPy

    def __init__(self, node: Node[Op], type: Tensor) -> None:
        self.node = node
        self.type = type
        self.users: dict[Node[Op], None] = {}  # an ordered set
        self.blob: Blob | None = None
        self.buffer: str | None = None  # its storage, for targets that reuse named blobs

    @property
    def graph(self) -> Graph:
        return self.node.graph

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def name(self) -> str:
        """The blob that this is, or else the layer that made it. Not unique."""
        return self.blob.name if self.blob else self.node.origin.layer

    @property
    def is_constant(self) -> bool:
        return isinstance(self.node.op, Constant)

    @property
    def is_stored(self) -> bool:
        """Whether this is a constant or a parameter, and so has an `array`."""
        return isinstance(self.node.op, Stored)

    @property
    def array(self) -> Array:
        assert isinstance(self.node.op, Stored), f"{self} is computed at run time"
        return self.node.op.array

    def produced_by(self, kind: type[Kind]) -> Node[Kind] | None:
        node: Node[Any] = self.node
        return node if isinstance(node.op, kind) else None

    def is_private_to(self, node: Node[Op]) -> bool:
        return len(self.users) == 1 and node in self.users

    def replace_with(self, new: Value) -> None:
        """Makes every reader of this value read `new`."""
        for user in list(self.users):
            user.set_inputs(new if value is self else value for value in user.inputs)

    def reshape(self, *shape: Dim) -> Value:
        return self if shape == self.shape else Reshape(shape)(self)

    def transpose(self, *order: int) -> Value:
        return self if order == tuple(range(self.rank)) else Transpose(order)(self)

    def slice(self, axis: int, start: Dim, stop: Dim, step: int = 1) -> Value:
        whole = (start, stop, step) == (0, self.shape[axis], 1)
        return self if whole else Slice(axis % self.rank, start, stop, step)(self)

    def cast(self, dtype: DType) -> Value:
        return self if dtype == self.dtype else Cast(dtype)(self)

    __add__, __radd__ = _binary(Add()), _binary(Add(), swapped=True)
    __sub__, __rsub__ = _binary(Sub()), _binary(Sub(), swapped=True)
    __mul__, __rmul__ = _binary(Mul()), _binary(Mul(), swapped=True)
    __truediv__, __rtruediv__ = _binary(Div()), _binary(Div(), swapped=True)
    __gt__, __lt__ = _binary(Greater()), _binary(Greater(), swapped=True)
    __and__, __or__ = _binary(And()), _binary(Or())

    def __neg__(self) -> Value:
        return Neg()(self)

    def __invert__(self) -> Value:
        return Not()(self)

    def __bool__(self) -> bool:
        raise TypeError("a value has no truth until the network runs; use `Where` or `is None`")

    def __repr__(self) -> str:
        return f"<{self.node.op.kind} {self.name!r}: {self.type}>"


class Node(Generic[OpT]):
    """An op applied to values. Its result types are inferred here, so they cannot go stale."""

    __slots__ = ("device", "engine", "graph", "group", "inputs", "op", "origins", "outputs")

    def __init__(self, graph: Graph, op: OpT, inputs: tuple[Value, ...]) -> None:
        types = op.infer(*[value.type for value in inputs])
        self.graph = graph
        self.op = op
        self.inputs = inputs
        self.outputs = tuple(
            Value(self, t) for t in ((types,) if isinstance(types, Tensor) else types)
        )
        self.origins = graph.origins
        self.engine: Engine | None = None
        self.device: str | None = None
        self.group: Group | None = None
        for value in inputs:
            value.users[self] = None

    @property
    def output(self) -> Value:
        (value,) = self.outputs
        return value

    @property
    def origin(self) -> Origin:
        """The first of the source layers that this node stands for."""
        return self.origins[0]

    def set_inputs(self, inputs: Iterable[Value]) -> None:
        for value in self.inputs:
            value.users.pop(self, None)
        self.inputs = tuple(inputs)
        for value in self.inputs:
            value.users[self] = None

    def __repr__(self) -> str:
        return f"<{self.op} of {self.origin}>"


class Graph:
    """Nodes in an order in which they can run. New nodes go at the end."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.nodes: list[Node[Op]] = []
        self.origins: tuple[Origin, ...] = ()
        self.loss_weights: dict[Blob, float] = {}
        self.blob_slots: dict[Origin, list[BlobSlot]] = {}  # of Caffe's layers; see `source`
        self.force_backward = False
        self.phase = "TEST"
        self.source = self  # the graph as it was lowered and edited, before any other pass
        self.is_untrained = False  # some parameter holds its filler's values, frozen or not
        self.requirements: tuple[Requirement, ...] = ()  # the source's, which outlive its nodes

    @property
    def inputs(self) -> dict[str, Value]:
        return {node.op.name: node.output for node in self.find(Input)}

    @property
    def outputs(self) -> dict[str, Value]:
        return {node.op.name: node.inputs[0] for node in self.find(Output)}

    @property
    def operations(self) -> list[Node[Op]]:
        """The nodes that compute something when the network runs."""
        return [node for node in self.nodes if not isinstance(node.op, Input | Output | Stored)]

    def find(self, kind: type[Kind]) -> list[Node[Kind]]:
        nodes: list[Node[Any]] = self.nodes
        return [node for node in nodes if isinstance(node.op, kind)]

    def symbol_sources(self) -> dict[str, tuple[Value, int]]:
        """For each symbol, the first value and axis from which it can be read at run time."""
        sources: dict[str, tuple[Value, int]] = {}
        for node in self.nodes:
            for value in node.outputs:
                for axis, dim in enumerate(value.shape):
                    if isinstance(dim, Expr) and dim.name:
                        sources.setdefault(dim.name, (value, axis))
        return sources

    @contextmanager
    def at(self, *origins: Origin) -> Iterator[None]:
        """Credits the nodes that the block emits to these source layers."""
        outer, self.origins = self.origins, tuple(dict.fromkeys(origins))
        try:
            yield
        finally:
            self.origins = outer

    def add(self, op: Kind, *operands: Operand) -> Node[Kind]:
        """Appends a node. A number, size or array takes the type of the values beside it."""
        dtypes = (x.dtype for x in operands if isinstance(x, Value) and x.dtype != DType.BOOL)
        dtype = next(dtypes, DType.FLOAT32)
        inputs = tuple(x if isinstance(x, Value) else self.constant(x, dtype) for x in operands)
        node = Node(self, op, inputs)
        self.nodes.append(node)
        return node

    def constant(self, data: Any, dtype: DType = DType.FLOAT32) -> Value:
        """A value for a number, a nested list, an array or a dimension."""
        if isinstance(data, Expr):
            return self.add(Size(data)).output.cast(dtype)
        return self.add(Constant(np.asarray(data, dtype.numpy))).output

    def arange(self, stop: Dim, dtype: DType = DType.FLOAT32) -> Value:
        return self.add(Arange(stop)).output.cast(dtype)

    def add_input(self, name: str, type: Tensor) -> Value:
        value = self.add(Input(name, type)).output
        value.blob = Blob(name)
        return value

    def add_output(self, name: str, value: Value) -> None:
        with self.at(*value.node.origins):
            self.add(Output(name), value)

    def copy(self) -> Graph:
        """A graph that can be rewritten without touching this one. Weights are not copied."""
        twin = Graph(self.name)
        twin.loss_weights, twin.force_backward = dict(self.loss_weights), self.force_backward
        twin.phase, twin.is_untrained = self.phase, self.is_untrained
        twin.requirements, twin.source = self.requirements, self.source
        values: dict[Value, Value] = {}
        for node in self.nodes:
            with twin.at(*node.origins):
                new = twin.add(node.op, *(values[value] for value in node.inputs))
            new.engine, new.device, new.group = node.engine, node.device, node.group
            for old, value in zip(node.outputs, new.outputs, strict=True):
                value.blob, value.buffer, values[old] = old.blob, old.buffer, value
        return twin

    def __str__(self) -> str:
        from netc.ir.text import format_graph

        return format_graph(self)
