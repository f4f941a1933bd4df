"""Plain loops that take each element by itself: arithmetic, and moves to places that shapes fix."""

from __future__ import annotations

from netc.ir import Dim, Op, Value, ops
from netc.targets.c import arithmetic
from netc.targets.c.plain.table import PlainStep, spells
from netc.targets.c.views import View, moved


@spells(arithmetic.FORMS)
def elementwise(step: PlainStep, op: Op, *operands: Value) -> None:
    step.unit.sources.add("loops/scalars.h")
    y = step.y()
    views = {
        name: step.view(x).broadcast(y.shape) for name, x in zip("abc", operands, strict=False)
    }
    value = arithmetic.scalar(step.node, [f"{name}[{{{name}}}]" for name in views])
    step.loops(op.kind.lower(), f"y[{{y}}] = {value};", "", y=y, **views)


@spells((ops.Transpose, ops.Slice, ops.Expand))
def rearrange(step: PlainStep, op: Op, x: Value) -> None:
    view = moved(step.node, step.view(x))
    assert view is not None
    step.copy(step.y(), view)


@spells(ops.Reshape)
def reshape(step: PlainStep, op: ops.Reshape, x: Value) -> None:
    y, source = step.y(), step.view(x)
    if (as_source := y.reshaped(source.shape)) is not None:
        step.copy(as_source, source)
        return
    as_result = source.reshaped(y.shape) or step.dense(source).reshaped(y.shape)
    assert as_result is not None
    step.copy(y, as_result)


@spells(ops.Concat)
def concat(step: PlainStep, op: ops.Concat, *parts: Value) -> None:
    y = step.y()
    start: Dim = 0
    for x in parts:
        step.copy(y.sliced(op.axis, start, x.shape[op.axis]), step.view(x))
        start = start + x.shape[op.axis]


@spells(ops.Pad)
def pad(step: PlainStep, op: ops.Pad, x: Value) -> None:
    pad_into(step, step.y(), step.view(x), op)


def pad_into(step: PlainStep, y: View, x: View, op: ops.Pad) -> None:
    step.fill(y, op.value)
    for axis, (before, _) in enumerate(op.all_pads(len(x.shape))):
        y = y.sliced(axis, before, x.shape[axis])
    step.copy(y, x)


@spells(ops.Size)
def size(step: PlainStep, op: ops.Size) -> None:
    step.loops("size", f"y[{{y}}] = {step.size(op.dim)};", y=step.y())


@spells(ops.Arange)
def arange(step: PlainStep, op: ops.Arange) -> None:
    step.loops("arange", "y[{y}] = {y};", y=step.y())
