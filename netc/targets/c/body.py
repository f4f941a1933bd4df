"""The statements of one step, with loops over strided views as their building block."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from netc.ir import Dim, Shape, Value
from netc.ir.dims import product, substitute
from netc.targets.c import text
from netc.targets.c.unit import Unit
from netc.targets.c.views import View

_ELEMENT_BYTES = {"uint8_t": 1, "float": 4, "double": 8, "int64_t": 8}


class _Axis(NamedTuple):
    extent: Dim
    strides: tuple[Dim, ...]  # one for each view


class Body:
    def __init__(self, unit: Unit) -> None:
        self.unit, self.lines = unit, list[str]()
        self.view, self.pointer, self.size = unit.memory.view, unit.memory.pointer, unit.memory.size
        self._temporaries = 0

    def add(self, statement: str) -> None:
        self.lines.append(text.wrapped(statement))

    def call(self, function: str, *arguments: View | Dim | str) -> None:
        self.add(f"{self.expression(function, *arguments)};")

    def expression(self, function: str, *arguments: View | Dim | str) -> str:
        words = (
            self.pointer(x) if isinstance(x, View) else x if isinstance(x, str) else self.size(x)
            for x in arguments
        )
        return f"{function}({', '.join(words)})"

    def require(self, condition: str, status: str, complaint: str) -> None:
        self.add(f"if (!({condition}))")
        self.lines.append(f"    return refuse(net, {status}, {text.string(complaint)});")

    def result(self, value: Value) -> View:
        """The view of a value that this step is about to write."""
        self.lines += self.unit.memory.late_reservation(value)
        return self.view(value)

    def temporary(self, shape: Shape, element: str = "float", key: object = None) -> View:
        """Memory that lasts for this step, or with a `key` until that is used again."""
        self._temporaries += 1
        home = self.unit.memory.scratch(key or self._temporaries, element)
        self.add(self.unit.memory.reserve(home.slot, product(shape) * _ELEMENT_BYTES[element]))
        return View.dense(home, shape)

    def dense(self, view: View, key: object = None) -> View:
        """The same elements without gaps, copied if need be."""
        if view.is_dense:
            return view
        copy = self.temporary(view.shape, self.unit.memory.element_type(view), key)
        self.copy(copy, view)
        return copy

    def copy(self, y: View, x: View) -> None:
        self.loops("copy", "y[{y}] = x[{x}];", y=y, x=x)

    def fill(self, y: View, value: float) -> None:
        is_integer = self.unit.memory.element_type(y) in ("int64_t", "uint8_t")
        self.loops("fill", f"y[{{y}}] = {int(value) if is_integer else text.number(value)};", y=y)

    def loops(self, purpose: str, statement: str, complaint: str = "", **views: View) -> None:
        """Runs `statement` at each place of the views, which have one shape. It writes `y`.

        In it, `{x}` is the index into `x`. With a `complaint`, it may fail by `return 0`.
        """
        axes = self._axes(views)
        dims = dict.fromkeys(dim for axis in axes for dim in (axis.extent, *axis.strides))
        names = {dim: str(dim) if isinstance(dim, int) else f"n{i}" for i, dim in enumerate(dims)}
        indices = {name: _index(axes, i, names) for i, name in enumerate(views)}
        lines = [*map(text.wrapped, statement.format(**indices).split("\n"))]
        for depth, axis in reversed(list(enumerate(axes))):
            head = f"for (Int i{depth} = 0; i{depth} < {names[axis.extent]}; i{depth}++)"
            is_block = len(lines) > 1 and depth == len(axes) - 1
            lines = [text.function(head, lines)] if is_block else [head, *text.indented(lines)]
        varying = (dim for dim in dims if not isinstance(dim, int))
        lines[:0] = (text.wrapped(f"const Int {names[x]} = {self.size(x)};") for x in varying)
        parameters = ["const Net *net", *(self._parameter(*each) for each in views.items())]
        name = self.unit.loop(purpose, ", ".join(parameters), ["(void)net;", *lines, "return 1;"])
        if complaint:
            self.require(self.expression(name, "net", *views.values()), "BAD_VALUE", complaint)
        else:
            self.call(name, "net", *views.values())

    def _parameter(self, name: str, view: View) -> str:
        element = self.unit.memory.element_type(view)
        return f"{element} *restrict y" if name == "y" else f"const {element} *restrict {name}"

    def _axes(self, views: Mapping[str, View]) -> list[_Axis]:
        """The widest strides outermost, and one loop for axes that follow on in every view."""

        def weight(axis: _Axis) -> float:
            sizes = (substitute(stride, self.unit.typical) for stride in axis.strides)
            return float(sum(abs(size) ** 0.5 for size in sizes if isinstance(size, int)))

        strides = zip(*(view.strides for view in views.values()), strict=True)
        axes = [
            _Axis(*each) for each in zip(views["y"].shape, strides, strict=True) if each[0] != 1
        ]
        merged: list[_Axis] = []
        for axis in sorted(axes, key=weight, reverse=True):
            if merged and merged[-1].strides == tuple(axis.extent * s for s in axis.strides):
                axis = axis._replace(extent=merged.pop().extent * axis.extent)
            merged.append(axis)
        return merged


def _index(axes: list[_Axis], view: int, names: Mapping[Dim, str]) -> str:
    terms = [
        f"i{depth}" if stride == 1 else f"i{depth} * {names[stride]}"
        for depth, axis in enumerate(axes)
        if (stride := axis.strides[view]) != 0
    ]
    return " + ".join(terms) or "0"
