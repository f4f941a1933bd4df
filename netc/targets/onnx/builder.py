"""Collects ONNX nodes and initializers, and gives every tensor its name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from netc.formats.onnx.schema import DATA_TYPES, SCHEMA
from netc.formats.proto import Message
from netc.ir import Array, Dim, DType, Graph, Ints, Node, Op, Tensor, Value, ops
from netc.ir.dims import symbol
from netc.ir.naming import blob_names
from netc.support.names import Namer

Operand: TypeAlias = Value | str  # an ONNX tensor is its name

_ATTRIBUTE_TYPES = {float: "f", int: "i", str: "s", tuple: "ints"}


class Builder:
    """Calling it adds a node to those of the IR node that `begin` named, and gives its result."""

    def __init__(self, graph: Graph, opset: int) -> None:
        self.opset = opset
        self.nodes: list[Message] = []
        self.initializers: dict[str, Array] = {}
        self.stated: dict[str, Tensor] = {}  # the types that shape inference cannot find
        self.counts = {name for node in graph.nodes for name in node.op.defines}
        inputs, outputs = graph.inputs, graph.outputs
        self._fresh_tensor, self._fresh_node = Namer([*inputs, *outputs, ""]), Namer([""])
        self._given = {value: name for name, value in inputs.items()}  # before their guards
        self._names = dict(self._given)
        self._wanted = blob_names(graph, self._fresh_tensor)
        self.sources = graph.symbol_sources()
        self._literals: dict[tuple[Any, ...], str] = {}
        self._shapes: dict[Value, str] = {}
        self._sizes: dict[Dim, str] = {}
        self._terms: dict[tuple[int | str, ...], str] = {}
        self._operators: dict[str, str] = {}  # the type of the node that gives each tensor
        self._layer, self._first = "", 0
        self.results: tuple[Value, ...] = ()  # of the IR node that is being written

    def __call__(self, op_type: str, *inputs: Operand, **attributes: Any) -> str:
        (result,) = self.several(1, op_type, *inputs, **attributes)
        return result

    def several(self, results: int, op_type: str, *inputs: Operand, **attributes: Any) -> list[str]:
        outputs = [self._fresh_tensor(f"{self._layer}/{op_type}") for _ in range(results)]
        node = SCHEMA["Node"](
            op_type=op_type,
            input=[self.name(operand) for operand in inputs],
            output=outputs,
            attribute=[_attribute(*item) for item in attributes.items()],
        )
        self.nodes.append(node)
        self._operators.update(dict.fromkeys(outputs, op_type))
        return outputs

    def begin(self, node: Node[Op]) -> None:
        self._layer, self._first = node.origin.layer, len(self.nodes)
        self.results = node.outputs

    def label(self, name: str) -> None:
        """Names the latest ONNX node."""
        self.nodes[-1]["name"] = self._fresh_node(name)

    def finish(self, node: Node[Op], results: Iterable[str]) -> None:
        """Names the last ONNX node after the source layer, and its results after their blobs."""
        made = self.nodes[self._first :]
        for value, result in zip(node.outputs, results, strict=True):
            is_named = value in self._wanted and not isinstance(node.op, ops.Input)
            if is_named and made and result in made[-1].output:
                made[-1].output[made[-1].output.index(result)] = result = self._wanted[value]
                self._operators[result] = made[-1].op_type
            self._names[value] = result
        for each in (each for each in made if not each.name):
            label = self._layer if each is made[-1] else f"{self._layer}/{each.op_type}"
            each["name"] = self._fresh_node(label)

    def export(self, name: str, value: Value) -> None:
        if self.name(value) != name:
            self("Identity", value)
            self.nodes[-1]["output"] = [name]

    def name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        if operand not in self._names:  # a weight is written when it is first read
            self._names[operand] = self.stored(operand, operand.array.shape)
        return self._names[operand]

    @contextmanager
    def reading(self, tensors: Mapping[Value, str]) -> Iterator[None]:
        """Within the block, these tensors stand for the values."""
        usual = {value: self.name(value) for value in tensors}
        self._names.update(tensors)
        yield
        self._names.update(usual)

    def operator_of(self, operand: Operand) -> str | None:
        return self._operators.get(self.name(operand))

    def stored(self, value: Value, shape: Ints) -> str:
        """An initializer for a constant or a parameter, with its elements in `shape`."""
        op = value.node.op
        if isinstance(op, ops.Parameter):
            label = f"{op.layer}.{op.role}"
        else:
            label = f"{self._layer}.{'weight' if value.rank > 1 else 'constant'}"
        return self.initializer(label, value.array.reshape(shape))

    def constant(self, data: Any, dtype: DType = DType.INT64) -> str:
        array = np.asarray(data, dtype.numpy)
        key = dtype, array.shape, array.tobytes()
        if key not in self._literals:
            self._literals[key] = self.initializer(f"{self._layer}.constant", array)
        return self._literals[key]

    def vector(self, *dims: Dim) -> str:
        """The dimensions as one 1-D tensor."""
        parts: list[str] = []
        for is_fixed, group in groupby(dims, lambda dim: isinstance(dim, int)):
            run = list(group)
            parts += [self.constant(run)] if is_fixed else map(self._size, run)
        if len(parts) > 1:
            return self("Concat", *parts, axis=0)
        return parts[0] if parts else self.constant([])

    def cast(self, x: Operand, dtype: DType) -> str:
        return self("Cast", x, to=DATA_TYPES[dtype])

    def shape(self, value: Value) -> str:
        if value not in self._shapes:
            self._shapes[value] = self("Shape", self._given.get(value, value))
        return self._shapes[value]

    def scalar(self, dim: Dim) -> str:
        if isinstance(dim, int):
            return self.constant(dim)
        return self("Squeeze", self._size(dim), self.constant([0]))

    def range(self, start: Dim, stop: Dim, step: int = 1) -> str:
        return self("Range", *map(self.scalar, (start, stop, step)))

    def _size(self, dim: Dim) -> str:
        if isinstance(dim, int):
            return self.constant([dim])
        if dim not in self._sizes:
            if dim.name:
                value, axis = self.sources[dim.name]
                size = self("Gather", self.shape(value), self.constant([axis]), axis=0)
            else:
                size = dim.fold(lambda name: self._size(symbol(name)), self._arithmetic)
            self._sizes[dim] = size
        return self._sizes[dim]

    def _arithmetic(self, operation: str, *operands: int | str) -> str:
        if (operation, *operands) not in self._terms:
            self._terms[operation, *operands] = self._term(operation, *operands)
        return self._terms[operation, *operands]

    def _term(self, operation: str, *operands: int | str) -> str:
        a, b = (self._size(x) if isinstance(x, int) else x for x in operands)
        if (operation, operands[0]) == ("Div", 1):
            # onnxruntime turns (1 / a) * b into b / a, for integers too.
            return self.cast(self("Equal", a, b), DType.INT64)
        # Div rounds toward zero, but an expression in canonical form divides no negative number.
        return self(operation, a, b)

    def initializer(self, label: str, array: Array) -> str:
        name = self._fresh_tensor(label)
        self.initializers[name] = array
        return name


def _attribute(name: str, value: Any) -> Message:
    field = _ATTRIBUTE_TYPES[type(value)]
    return SCHEMA["Attribute"](name=name, type=field, **{field: value})
