"""Plain loops that gather many elements into one: reductions, products and windows."""

from __future__ import annotations

import math
from operator import mul

from netc.ir import Dim, DType, Ints, Shape, Value, ops
from netc.ir.dims import product
from netc.targets.c import text
from netc.targets.c.plain.moves import pad_into
from netc.targets.c.plain.table import PlainStep, spells
from netc.targets.c.unit import Kernel
from netc.targets.c.views import View

_MULTIPLY_ADD = "y[{y}] += a[{a}] * b[{b}];"


@spells((ops.ReduceSum, ops.ReduceMean, ops.ReduceMax))
def reduction(step: PlainStep, op: ops.Reduce, x: Value) -> None:
    kept = tuple(1 if axis in op.axes else n for axis, n in enumerate(x.shape))
    count = product(x.shape[axis] for axis in op.axes) if isinstance(op, ops.ReduceMean) else 1
    _reduce(step, step.view(x), kept, count, is_max=isinstance(op, ops.ReduceMax))


@spells((ops.MaxPool, ops.AvgPool), fits=lambda op, x: op == op.plain)
def pool(step: PlainStep, op: ops.Pool, x: Value) -> None:
    shape, ones = step.node.output.shape, (1,) * len(op.kernel)
    source = step.view(x)
    strides = (*source.strides[:2], *_window_strides(source, op.stride, ones))
    is_max = isinstance(op, ops.MaxPool)
    count = 1 if is_max else math.prod(op.kernel)
    _reduce(step, source.over((*shape, *op.kernel), strides), (*shape, *ones), count, is_max=is_max)


def _reduce(step: PlainStep, x: View, kept: Shape, divisor: Dim, *, is_max: bool) -> None:
    """Over the axes on which `kept` is 1. Doubles keep a long sum exact enough in any order."""
    totals = step.temporary(kept, "double")
    step.fill(totals, -math.inf if is_max else 0)
    if is_max:
        purpose, statement = "max", "if (x[{x}] > y[{y}] || isnan((double)x[{x}])) y[{y}] = x[{x}];"
    else:
        purpose, statement = "sum", "y[{y}] += x[{x}];"
    step.loops(purpose, statement, y=totals.broadcast(x.shape), x=x)
    y = step.y()
    quotient = "x[{x}]" if divisor == 1 else f"x[{{x}}] / {step.size(divisor)}"
    step.loops("narrow", f"y[{{y}}] = {quotient};", y=y, x=View.dense(totals.home, y.shape))


@spells(ops.MatMul)
def matrix_product(step: PlainStep, op: ops.MatMul, a: Value, b: Value) -> None:
    y, depth = step.y(), a.shape[-1]
    *batch, rows, columns = y.shape
    shape = (*batch, rows, depth, columns)
    left = step.view(a).broadcast((*batch, rows, depth))
    right = step.view(b).broadcast((*batch, depth, columns))
    step.fill(y, 0)
    step.loops(
        "product",
        _MULTIPLY_ADD,
        y=y.over(shape, (*y.strides[:-1], 0, y.strides[-1])),
        a=left.over(shape, (*left.strides, 0)),
        b=right.over(shape, (*right.strides[:-2], 0, *right.strides[-2:])),
    )


@spells(ops.Conv)
def convolution(step: PlainStep, op: ops.Conv, x: Value, weight: Value, *bias: Value) -> None:
    """One loop for each of batch, group, filter, channel, result position and tap."""
    padding = ops.Pad(op.pads)
    padded = step.temporary(padding.infer(x.type).shape)
    pad_into(step, padded, step.view(x), padding)
    y = step.y()
    _start(step, y, *bias)
    sums, windows, weights = _joined(op, y, padded, step.view(weight))
    step.loops("convolve", _MULTIPLY_ADD, y=sums, a=windows, b=weights)


@spells(ops.Deconv)
def deconvolution(step: PlainStep, op: ops.Deconv, x: Value, weight: Value, *bias: Value) -> None:
    """The loops of a convolution from the result to `x`, with the sums on the other side."""
    y = step.y()
    whole = step.temporary(ops.Pad(op.pads).infer(step.node.output.type).shape)
    _start(step, whole, *bias)
    pixels, sums, weights = _joined(op, step.view(x), whole, step.view(weight))
    step.loops("deconvolve", _MULTIPLY_ADD, y=sums, a=pixels, b=weights)
    for axis, (before, _) in enumerate(op.pads, 2):
        whole = whole.sliced(axis, before, y.shape[axis])
    step.copy(y, whole)


def _start(step: PlainStep, y: View, bias: Value | None = None) -> None:
    if bias is None:
        step.fill(y, 0)
    else:
        vector = step.view(bias)
        step.copy(y, vector.over(y.shape, (0, *vector.strides, *[0] * (len(y.shape) - 2))))


def _joined(op: ops.Convolution, small: View, large: View, weight: View) -> tuple[View, View, View]:
    """The side with one pixel to a window, the side that the windows lie on, and the weights."""
    (batch, _, *extents), (filters, channels, *kernel) = small.shape, weight.shape
    filters, none = filters // op.groups, [0] * len(kernel)
    shape = (batch, op.groups, filters, channels, *extents, *kernel)
    image, channel, *steps = small.strides
    pixels = small.over(shape, (image, filters * channel, channel, 0, *steps, *none))
    image, channel = large.strides[:2]
    cells = _window_strides(large, op.stride, op.dilation)
    windows = large.over(shape, (image, channels * channel, 0, channel, *cells))
    filter, channel, *taps = weight.strides
    return pixels, windows, weight.over(shape, (0, filters * filter, filter, channel, *none, *taps))


def _window_strides(x: View, stride: Ints, dilation: Ints) -> Shape:
    """From one window to the next on each axis, and then from one tap to the next."""
    return (*map(mul, x.strides[2:], stride), *map(mul, x.strides[2:], dilation))


def _has_whole_rows(op: ops.Softmax, x: Value) -> bool:
    return op.axis == x.rank - 1 and isinstance(x.shape[-1], int) and x.dtype == DType.FLOAT32


@spells(ops.Softmax, fits=_has_whole_rows)
def softmax(step: PlainStep, op: ops.Softmax, x: Value) -> None:
    """Over the last axis it is the kernel's, on rows without padding."""
    rows, width = step.size(product(x.shape[:-1])), x.shape[-1]
    source, y = step.dense(step.view(x)), step.dense_y()
    call = text.designated(
        sizes=text.braces((1, rows, 1, rows, 1, text.braces((0, 1, width, width)))),
        x=step.pointer(source),
        y=step.pointer(y),
        y_stride=width,
        writable=width,
    )
    layer = step.unit.layer(Kernel.named("softmax"), channels=width, filters=width, groups=1)
    step.add(f"TRY(run_layer(net, {layer}, &(Call){call}));")
