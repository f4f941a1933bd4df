"""Collects the operators of the predict net and the fills of the init net, and names each blob."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, groupby, repeat
from typing import Any, TypeAlias

import numpy as np

from netc.formats.caffe2.netdef import INPUT_SHAPE, SCHEMA
from netc.formats.proto import Message
from netc.ir import Array, Dim, DType, Graph, Node, Op, Shape, Value, ops
from netc.ir.dims import symbol, symbols
from netc.ir.naming import blob_names
from netc.ir.types import pinned_shape
from netc.support.names import Namer
from netc.targets.spellings import Spellings

spells = Spellings()
spells_for_training = Spellings()  # after `--reinit`, these come first

Operand: TypeAlias = (
    Value | str | Array
)  # a blob is its name, and an array is filled by the init net

_GIVEN_FILLS = {
    DType.FLOAT32: "GivenTensorFill",
    DType.INT64: "GivenTensorInt64Fill",
    DType.BOOL: "GivenTensorBoolFill",
}
# What Caffe2's model helpers append to the name of a layer, by input.
_SUFFIXES = {
    **dict.fromkeys(("Conv", "ConvTranspose", "FC", "FCTransposed"), ("c", "w", "b")),
    "SpatialBN": ("c", "s", "b", "rm", "riv"),
    "AffineChannel": ("c", "s", "b"),
    "PRelu": ("c", "slope"),
}


class Builder:
    """Calling it adds an operator to those of the node that `begin` named, and gives its output."""

    def __init__(self, graph: Graph, *, trains: bool, is_train_phase: bool) -> None:
        self.trains, self.is_train_phase = trains, is_train_phase
        self.ops: list[Message] = []
        self.fills: dict[str, Message] = {}
        self.counts = {name for node in graph.nodes for name in node.op.defines}
        buffers = {v: v.buffer for node in graph.operations for v in node.outputs if v.buffer}
        self._fresh = Namer([*graph.inputs, *graph.outputs, *buffers.values(), ""])
        self._wanted = buffers or blob_names(graph, self._fresh)
        self._names = {value: name for name, value in graph.inputs.items()}
        self.sources = graph.symbol_sources()
        self._sizes: dict[Dim, str] = {}
        self._layer, self._first = "", 0
        for name, value in graph.inputs.items():
            self.fills[name] = _placeholder(name, value.shape)

    def __call__(self, type: str, *inputs: Operand, **arguments: Any) -> str:
        return self.several(("",), type, *inputs, **arguments)[0]

    def several(
        self, suffixes: Sequence[str], type: str, *inputs: Operand, **arguments: Any
    ) -> list[str]:
        """An operator with one output for each suffix."""
        roles = chain(_SUFFIXES.get(type, ()), repeat("c"))
        names = [self.name(operand, role) for operand, role in zip(inputs, roles, strict=False)]
        outputs = [self._fresh(f"{self._layer}_{suffix or type.lower()}") for suffix in suffixes]
        self.ops.append(operator(type, names, outputs, **arguments))
        return outputs

    def begin(self, node: Node[Op]) -> None:
        self._layer, self._first = node.origin.layer, len(self.ops)

    def finish(self, node: Node[Op], results: Sequence[str]) -> list[Message]:
        """Gives the results the blobs that were planned for them. Returns the node's operators."""
        made = self.ops[self._first :]
        for value, result in zip(node.outputs, results, strict=True):
            self._names[value] = name = self._wanted.get(value, result)
            made[-1]["output"] = [name if each == result else each for each in made[-1].output]
        return made

    def export(self, name: str, value: Value) -> None:
        self._layer = value.node.origin.layer
        if (blob := self.name(value)) != name:
            self.ops.append(operator("Copy", [blob], [name]))

    def name(self, operand: Operand, role: str = "c") -> str:
        if isinstance(operand, str):
            return operand
        if isinstance(operand, np.ndarray):
            name = self._fresh(f"{self._layer}_{role}")
            self.fills[name] = _given(name, operand)
            return name
        if operand not in self._names:  # a weight is filled when it is first read
            self._names[operand] = name = self._fresh(self._label(operand, role))
            self.fills[name] = _fill(name, operand)
        return self._names[operand]

    def vector(self, *dims: Dim) -> str:
        """The dimensions as one 1-D blob."""
        parts: list[Operand] = []
        for is_fixed, run in groupby(dims, lambda dim: isinstance(dim, int)):
            sizes = list(run)
            parts += [np.array(sizes, np.int64)] if is_fixed else map(self._size, sizes)
        if len(parts) > 1:
            return self.concat(0, *parts)
        return self.name(parts[0] if parts else np.zeros(0, np.int64), "shape")

    def concat(self, axis: int, *parts: Operand) -> str:
        return self.several(("", "sizes"), "Concat", *parts, axis=axis)[0]

    def filled(self, shape: Shape, value: float) -> str:
        if symbols(shape):
            return self("ConstantFill", self.vector(*shape), input_as_shape=1, value=float(value))
        return self("ConstantFill", shape=shape, value=float(value))

    def _size(self, dim: Dim) -> str:
        if isinstance(dim, int):
            return self.vector(dim)
        if dim not in self._sizes:
            if dim.name:
                value, axis = self.sources[dim.name]
                self._sizes[dim] = self("Shape", value, axes=(axis,))
            else:
                self._sizes[dim] = dim.fold(lambda name: self._size(symbol(name)), self._arithmetic)
        return self._sizes[dim]

    def _arithmetic(self, operation: str, *operands: int | str) -> str:
        return self(operation, *(self._size(x) if isinstance(x, int) else x for x in operands))

    def _label(self, stored: Value, role: str) -> str:
        if stored.blob:
            return stored.blob.name
        op = stored.node.op
        if isinstance(op, ops.Parameter):
            return f"{op.layer}_{op.role[0] if role == 'c' else role}"
        return f"{self._layer}_{role}"


def operator(type: str, inputs: Sequence[str], outputs: Sequence[str], **arguments: Any) -> Message:
    """An argument of None is left out."""
    given = [argument(name, value) for name, value in arguments.items() if value is not None]
    return SCHEMA["OperatorDef"](input=[*inputs], output=[*outputs], type=type, arg=given)


def argument(name: str, value: Any) -> Message:
    """Caffe2 is strict about kinds, so the Python type has to be the right one."""
    kinds = {float: "f", int: "i", bytes: "s", tuple: "ints", np.ndarray: "floats", list: "strings"}
    field = next(field for kind, field in kinds.items() if isinstance(value, kind))
    return SCHEMA["Argument"](name=name, **{field: int(value) if field == "i" else value})


def _placeholder(name: str, shape: Shape) -> Message:
    """Caffe2's Predictor wants every external input to exist once the init net has run."""
    words = [str(dim).encode() for dim in shape]
    sizes = (1,) if symbols(shape) else shape
    return operator("ConstantFill", (), [name], shape=sizes, **{INPUT_SHAPE: words})


def _fill(name: str, stored: Value) -> Message:
    op, shape = stored.node.op, pinned_shape(stored.shape, "a weight")
    if isinstance(op, ops.Parameter) and op.fresh:
        if op.filler.kind == "xavier":
            return operator("XavierFill", (), [name], shape=shape)
        if op.filler.kind == "constant":
            return operator("ConstantFill", (), [name], shape=shape, value=op.filler.value or None)
    return _given(name, stored.array)


def _given(name: str, array: Array) -> Message:
    dtype, flat = DType.of(array), array.reshape(-1)
    values = flat if dtype.is_float else tuple(map(int, flat))
    return operator(_GIVEN_FILLS[dtype], (), [name], shape=array.shape, values=values)
