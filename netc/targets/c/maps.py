"""Elementwise nodes as one function on vectors, which a kernel calls on rows that it has cached."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from netc.ir import DType, Node, Op, Value, ops
from netc.ir.types import pinned_shape
from netc.passes.schedule.fused import pixels
from netc.passes.schedule.kernels import extended, is_literal
from netc.targets.c import arithmetic, text
from netc.targets.c.elements import element
from netc.targets.c.unit import Unit


class Map(NamedTuple):
    name: str = ""
    operands: str = ""  # an array of `Operand`


def write_map(
    unit: Unit, nodes: Sequence[Node[Op]], x: Value | None, *, may_narrow: bool = False
) -> Map:
    """The function reads `x` from its span, and gives the result of the last node.

    With `may_narrow` it stores bfloat16 where its span asks for that.
    """
    if not nodes:
        return Map()
    if any(y.dtype == DType.UINT8 for node in nodes for y in (*node.inputs, node.output)):
        unit.sources.add("bytes.h")
    writer = _Writer(unit, nodes[-1].output)
    if x is not None:
        writer.define(x, writer.load("x", "s.x", "i * s.x_stride", x.dtype))
    # A fused multiply-add rounds differently, which these ops would show.
    decides = any(isinstance(node.op, ops.Floor | ops.Comparison | ops.Saturate) for node in nodes)
    for node in nodes:
        name = writer.define(node.output, arithmetic.vector(node, [*map(writer.name, node.inputs)]))
        if decides and isinstance(node.op, ops.Mul):
            writer.inner.append(f"IN_REGISTER({name});")
    operands = f"(const Operand[]){text.braces(writer.operands)}" if writer.operands else ""
    return Map(unit.map(writer.body(may_narrow=may_narrow)), operands)


def _is_written_out(value: Value) -> bool:
    """Whole numbers and exponents are. Others may be learned, and new weights keep the code."""
    if not is_literal(value):
        return False
    is_exponent = any(isinstance(x.op, ops.Pow) and x.inputs[1] is value for x in value.users)
    return is_exponent or float(value.array.item()).is_integer()


def _row(name: str, base: str, index: str, dtype: DType) -> str:
    c_type, _, type = element(dtype)
    return f"{c_type} *{name} = element({base}, {index}, {type});"


class _Writer:
    def __init__(self, unit: Unit, y: Value) -> None:
        self.unit, self.y = unit, y
        self.names: dict[Value, str] = {}
        self.operands: list[str] = []
        self.outer = [_row("y", "s.y", "i * s.y_stride", y.dtype)]  # once for each pixel
        self.inner: list[str] = []  # once for each vector of its channels

    def define(self, value: Value, expression: str) -> str:
        name = self.names[value] = f"v{len(self.names)}"
        self.inner.append(f"vec {name} = {expression};")
        return name

    def name(self, value: Value) -> str:
        return self.names.get(value) or self.define(value, self._read(value))

    def load(self, name: str, base: str, index: str, dtype: DType) -> str:
        """Declares the row `name`, and returns the expression for a vector of its channels."""
        self.outer.append(f"const {_row(name, base, index, dtype)}")
        return f"{'load_bytes' if dtype == DType.UINT8 else 'load'}({name} + c)"

    def body(self, *, may_narrow: bool) -> list[str]:
        function = "store_bytes" if self.y.dtype == DType.UINT8 else "store_some"
        store = f"{function}(y + c, {self.names[self.y]}, s.writable - c);"
        if may_narrow:
            halves = "element(s.y, i * s.y_stride + c, BF16)"
            store = f"if (s.is_bf16) store_bf16({halves}, {self.names[self.y]});\nelse {store}"
        channels = text.function(
            "for (int c = s.first; c < s.end; c += LANES)", [*self.inner, store]
        )
        return [
            "Span s = *span;",
            text.function("for (Int i = 0; i < s.count; i++)", [*self.outer, channels]),
        ]

    def _read(self, value: Value) -> str:
        if _is_written_out(value):
            return f"splat({text.number(value.array.item())})"
        batch, channels, *extents = extended(value, self.y.rank)
        operand, row = f"s.operands[{len(self.operands)}]", f"row{len(self.operands)}"
        has_batch, has_pixels = batch == self.y.shape[0], tuple(extents) == self.y.shape[2:]
        if {batch, *extents} == {1}:
            index = "0"
        elif has_batch and has_pixels:
            index = "(s.pixel + i)"
        else:
            index = f"(s.pixel + i) {'/' if has_batch else '%'} {operand}.plane"
        vector = self.load(row, f"{operand}.data", f"{index} * {operand}.stride", value.dtype)
        self.operands.append(
            text.braces((*self._rows(value), self.unit.memory.size(pixels(self.y))))
        )
        return f"splat(*{row})" if channels == 1 else vector

    def _rows(self, value: Value) -> tuple[str, str]:
        """The pointer to a value with its channels last, and the stride of its pixels."""
        memory = self.unit.memory
        if not value.is_stored:
            return memory.pointer(memory.view(value)), memory.size(memory.layout.rows(value).stride)
        array = value.array.reshape(pinned_shape(extended(value, self.y.rank), "a constant"))
        number = self.unit.weights.store(np.moveaxis(array, 1, -1))
        return f"stored(net, {number})", str(array.shape[1])
