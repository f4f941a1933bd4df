"""What goes into a template's hooks: elementwise ops on a tile, in float32, and its store.

A template defines `row` [BLOCK_M, 1] and `column` [1, BLOCK_N], with their masks `has_row` and
`has_column`. For a prologue it defines `channel` and `has_channel`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from netc.ir import DType, Node, Op, Value, ops
from netc.ir.dims import product
from netc.passes.schedule.fused import Fused, pixels
from netc.passes.schedule.kernels import extended, is_literal
from netc.targets.python.decisions import feeds_decision, is_decisive
from netc.targets.python.source import literal
from netc.targets.spellings import Spellings
from netc.targets.triton.kernel import Kernel, statements

spells = Spellings()

_FORMS: dict[type[Op], str] = {
    ops.Add: "{} + {}",
    ops.Sub: "{} - {}",
    ops.Mul: "{} * {}",
    ops.Div: "{} / {}",
    ops.Neg: "-{}",
    ops.Abs: "tl.abs({})",
    ops.Exp: "tl.exp({})",
    ops.Log: "tl.log({})",
    ops.Sqrt: "tl.sqrt({})",
    ops.Floor: "tl.floor({})",
    ops.Sigmoid: "1 / (1 + tl.exp(-{}))",
    ops.And: "{} & {}",
    ops.Or: "{} | {}",
    ops.Not: "{} == 0",
    ops.Greater: "{} > {}",
    ops.Equal: "{} == {}",
    ops.Where: "tl.where({}, {}, {})",
}
_EXACT_FORMS: dict[type[Op], str] = {ops.Div: "tl.div_rn({}, {})", ops.Sqrt: "tl.sqrt_rn({})"}
_DEVICE_FUNCTIONS: dict[type[Op], str] = {ops.Max: "maximum", ops.Min: "minimum", ops.Tanh: "tanh"}


def number(value: float) -> str:
    return literal(value) if math.isfinite(value) else f'float("{value}")'


def read(kernel: Kernel, fused: Fused, fill: str = "0.0", *, pads: bool = True) -> str:
    """Loads `a` from the rows `pixel`. With `pads` it is `fill` outside, whatever the prologue."""
    x = kernel.matrix("x", fused.x)
    lines = [f"a = tl.load({x} + pixel * X_STRIDE + channel, inside & has_channel, {fill})"]
    if fused.prologue:
        lines.append("raw = a.to(tl.float32)")
        result = compute(kernel, fused.prologue, {fused.x: "raw"}, lines, column="channel")
        padded = f"tl.where(inside & has_channel, {result}, {fill})"
        lines.append(f"a = {padded if pads else result}")
    return statements(lines)


def mean(fused: Fused, total: str, count: str) -> str:
    """The source of `total / count` for an average pooling."""
    if feeds_decision(fused.lead.output):
        return f"tl.div_rn({total}, tl.cast({count}, tl.float32))"
    return f"{total} / {count}"


def add_bias(kernel: Kernel, fused: Fused) -> str:
    """The statements that add the layer's bias to `acc`, if it has one."""
    if not (bias := fused.lead.inputs[2:]):
        return ""
    pointer = kernel.pointer("bias", kernel.tensors.weight(bias[0], "bias"))
    tile = f"tl.load({pointer} + column, has_column, 0.0).to(tl.float32)"
    if kernel.config.get("split", 1) > 1:
        tile = f"tl.where(tl.program_id(1) == 0, {tile}, 0.0)"
    return f"acc += {tile}\n"


def epilogue(kernel: Kernel, fused: Fused) -> str:
    """Takes the core's result from `acc`, applies the rest and stores the tile."""
    lines: list[str] = []
    known = {node.output: "acc" for node in fused.core[-1:]}
    result = compute(kernel, fused.epilogue, known, lines) if fused.epilogue else "acc"
    return statements([*lines, store(kernel, fused, result)])


def store(kernel: Kernel, fused: Fused, tile: str, has_column: str = "has_column") -> str:
    y = kernel.matrix("y", fused.y)
    return f"tl.store({y} + row * Y_STRIDE + column, {tile}, has_row & {has_column})"


def compute(
    kernel: Kernel,
    nodes: Sequence[Node[Op]],
    known: dict[Value, str],
    lines: list[str],
    column: str = "column",
) -> str:
    """Appends the statements for `nodes` to `lines`, and returns the name of their result."""

    def assign(value: Value, wanted: str, expression: str) -> None:
        known[value] = kernel.name(wanted)
        lines.append(f"{known[value]} = {expression}")

    for node in nodes:
        for x in node.inputs:
            if x not in known and is_literal(x):
                item = x.array.item()
                known[x] = number(float(item)) if x.dtype.is_float else str(item)
            elif x not in known and x.node.group is node.group:
                assign(x, "operand", _load_subsample(kernel, x.node))
            elif x not in known:
                assign(x, "operand", load(kernel, x, node.output, column))
        expression = spells.write(_Tiles(kernel, known), node)
        if expression.isidentifier():
            known[node.output] = expression
        else:
            assign(node.output, f"{node.op.kind.lower()}_out", expression)
    return known[nodes[-1].output]


def load(kernel: Kernel, x: Value, like: Value, column: str = "column") -> str:
    """The tile of `x`, which broadcasts to the shape of `like`."""
    batch, channels, *extents = shape = extended(x, like.rank)
    has_rows = batch != 1 or product(extents) != 1
    if x.is_stored:
        by_pixel = kernel.tensors.weight(x, "operand", shape, (0, *range(2, len(shape)), 1))
        name, stride, is_planar = kernel.pointer("constant", by_pixel), channels, False
    else:
        name, place = kernel.pointer("tensor", kernel.tensors.source(x)), kernel.tensors.places[x]
        stride, is_planar = place.stride, place.is_planar and product(extents) != 1

    terms, masks = [name], []
    if has_rows:
        kernel.declare(**{(pitch := f"{name.upper()}_STRIDE"): stride})
        row = "row // PIXELS" if tuple(extents) != like.shape[2:] else "row"
        row = "row % PIXELS" if batch != like.shape[0] else row
        if is_planar or row != "row":
            kernel.declare(PIXELS=pixels(like))
        in_planes = f"{row} // PIXELS * PIXELS * {pitch} + {row} % PIXELS"
        terms.append(f"({in_planes})" if is_planar else f"{row} * {pitch}")
        masks.append("has_row")
    if channels != 1:
        terms.append(f"{column} * PIXELS" if is_planar else column)
        masks.append(f"has_{column}")
    address = " + ".join(terms)
    tile = f"tl.load({address}, {' & '.join(masks)}, 0)" if masks else f"tl.load({address})"
    return f"{tile}.to(tl.float32)" if x.dtype.is_float else f"{tile} != 0"


def _load_subsample(kernel: Kernel, subsample: Node[Any]) -> str:
    (x,), y = subsample.inputs, subsample.output
    name = kernel.matrix("tensor", x)
    h, w, out_h, out_w = names = [f"{name.upper()}_{end}" for end in ("H", "W", "OUT_H", "OUT_W")]
    kernel.declare(**dict(zip(names, (*x.shape[2:], *y.shape[2:]), strict=True)))
    down, across = subsample.op.stride
    line = f"row // ({out_h} * {out_w}) * {h} + row // {out_w} % {out_h} * {down}"
    pixel = f"({line}) * {w} + row % {out_w} * {across}"
    address = f"{name} + ({pixel}) * {name.upper()}_STRIDE + column"
    return f"tl.load({address}, has_row & has_column, 0.0).to(tl.float32)"


class _Tiles(NamedTuple):
    """The scope of an elementwise spelling: the kernel, and the source of each operand."""

    kernel: Kernel
    names: Mapping[Value, str]


@spells(_EXACT_FORMS, fits=is_decisive)
def _exact_form(tiles: _Tiles, op: Op, *operands: Value) -> str:
    return _EXACT_FORMS[type(op)].format(*(tiles.names[x] for x in operands))


@spells(_FORMS)
def _form(tiles: _Tiles, op: Op, *operands: Value) -> str:
    return _FORMS[type(op)].format(*(tiles.names[x] for x in operands))


@spells(_DEVICE_FUNCTIONS)
def _device_function(tiles: _Tiles, op: Op, *operands: Value) -> str:
    return tiles.kernel.call(_DEVICE_FUNCTIONS[type(op)], *(tiles.names[x] for x in operands))


@spells(ops.ReLU)
def _relu(tiles: _Tiles, op: ops.ReLU, operand: Value) -> str:
    x = tiles.names[operand]
    if op.slope:
        return f"tl.where({x} > 0, {x}, {number(op.slope)} * {x})"
    return tiles.kernel.call("maximum", x, "0.0")


@spells(ops.Pow)
def _power(tiles: _Tiles, op: Op, base: Value, power: Value) -> str:
    x, exponent = tiles.names[base], float(power.array.item())
    if not exponent.is_integer():
        return f"tl.exp2({number(exponent)} * tl.log2({x}))"
    magnitude = f"tl.exp2({number(exponent)} * tl.log2(tl.abs({x})))"
    return f"tl.where({x} < 0, -1.0, 1.0) * {magnitude}" if exponent % 2 else magnitude


@spells(ops.Cast)
def _cast(tiles: _Tiles, op: ops.Cast, operand: Value) -> str:
    x = tiles.names[operand]
    if op.dtype == DType.BOOL:
        return f"{x} != 0"
    return x if operand.dtype.is_float else f"{x}.to(tl.float32)"  # rounded once, when it is stored


@spells((ops.Identity, ops.Dropout, ops.StopGradient))
def _identity(tiles: _Tiles, op: Op, x: Value) -> str:
    return tiles.names[x]
