"""What each kernel is told of its layer: the members of its `Layer`, and its matrix of weights."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from netc.ir import Array, Ints, ops
from netc.ir.dims import ceil_div
from netc.ir.schedule import Engine
from netc.passes.schedule.buffers import width
from netc.passes.schedule.fused import Fused, Window
from netc.passes.schedule.machine import Kind
from netc.targets.c import text
from netc.targets.c.weights import Tensor


class Description(NamedTuple):
    members: dict[str, object]
    matrix: Tensor | None = None


def describe(fused: Fused, engine: Engine) -> Description:
    return _DESCRIBERS[engine.name](fused, dict(engine.config))


def _geometry(window: Window) -> dict[str, object]:
    (top, bottom), (left, right) = window.pads
    names = ("height", "width", "down", "across", "gap_down", "gap_across")
    members = dict(zip(names, (*window.kernel, *window.stride, *window.dilation), strict=True))
    return {
        **members,
        "top": top,
        "left": left,
        "bottom": bottom,
        "right": right,
        "groups": window.groups,
    }


def _matrices(fused: Fused) -> Array:
    """[groups, height, width, channels, filters], as a view."""
    window, weight = fused.window, fused.lead.inputs[1].array
    grouped = weight.reshape(window.groups, len(weight) // window.groups, -1, *window.kernel)
    return grouped.transpose(0, 3, 4, 2, 1)


def _product(fused: Fused, config: dict[str, int]) -> Description:
    return Description(_geometry(fused.window) | config, Tensor(_matrices(fused)))


def _linear(fused: Fused, config: dict[str, int]) -> Description:
    return Description({}, Tensor(_matrices(fused), row_multiple=16))


def _winograd(fused: Fused, config: dict[str, int]) -> Description:
    """With a stride, each square of that many pixels is staged as the channels of one."""
    window, fold = fused.window, fused.window.stride[0]
    if fold == 1:
        return _product(fused, config)
    (matrix,), size = _matrices(fused), ceil_div(window.kernel[0], fold)
    squares = _padded(matrix, (size * fold,) * 2).reshape(size, fold, size, fold, *matrix.shape[2:])
    members = _geometry(window._replace(kernel=(size, size), stride=(1, 1))) | config
    members |= {"fold": fold, "channels": width(fused.x) * fold * fold}
    return Description(members, Tensor(squares.swapaxes(1, 2)))


def _padded(array: Array, extents: Ints) -> Array:
    """With zeros after its first two axes."""
    padded = np.zeros((*extents, *array.shape[2:]), np.float32)
    padded[: array.shape[0], : array.shape[1]] = array
    return padded


def _depthwise(fused: Fused, config: dict[str, int]) -> Description:
    window = fused.window
    is_common = (window.kernel, window.dilation) == ((3, 3), (1, 1)) and window.stride[1] <= 2
    slides = is_common and max(window.pads[1]) <= 1
    members = _geometry(window) | {"tile": int(slides)}
    return Description(members, Tensor(fused.lead.inputs[1].array.transpose(1, 2, 3, 0)))


def _undilated(fused: Fused) -> tuple[Window, Array]:
    """A deconvolution's weights as [height, width, channels, filters of a group], gaps filled."""
    op, weight = fused.lead.op, fused.lead.inputs[1]
    assert isinstance(op, ops.Deconv)
    taps = weight.array.transpose(2, 3, 0, 1)
    if op.dilation != (1, 1):
        spread = np.zeros((*op.reach(weight.type), *taps.shape[2:]), np.float32)
        spread[:: op.dilation[0], :: op.dilation[1]], taps = taps, spread
    return Window(taps.shape[:2], op.stride, op.pads, (1, 1), op.groups), taps


def _spread(fused: Fused, config: dict[str, int]) -> Description:
    window, taps = _undilated(fused)
    return Description(_geometry(window), Tensor(taps))


def _phases(fused: Fused, config: dict[str, int]) -> Description:
    """Phase a of y[i * stride + a] is the sum of x[i - t] * w[t * stride + a] over t."""
    window, taps = _undilated(fused)
    (down, across), ((top, _), (left, _)) = window.stride, window.pads
    rows, columns = map(ceil_div, window.kernel, window.stride)
    split = _padded(taps, (rows * down, columns * across)).reshape(
        rows, down, columns, across, window.groups, -1, taps.shape[3]
    )
    matrices = split[::-1, :, ::-1].transpose(1, 3, 4, 0, 2, 5, 6)
    pads = ((rows - 1,) * 2, (columns - 1,) * 2)
    members = _geometry(Window((rows, columns), pads=pads, groups=window.groups)) | config
    members |= {"phases_down": down, "phases_across": across, "trim_top": top, "trim_left": left}
    return Description(members, Tensor(matrices))


def _pool(fused: Fused, config: dict[str, int]) -> Description:
    if fused.kind == Kind.GLOBAL_POOL:
        return Description({})
    op = fused.lead.op
    counts_pads = isinstance(op, ops.AvgPool) and op.count_pads
    return Description(_geometry(fused.window) | {"counts_pads": int(counts_pads)})


def _lrn(fused: Fused, config: dict[str, int]) -> Description:
    op = fused.lead.op
    assert isinstance(op, ops.LRN)
    numbers = {"alpha": op.alpha / op.size, "beta": op.beta, "offset": op.k}
    return Description({"width": op.size} | {name: text.number(x) for name, x in numbers.items()})


def _nothing(fused: Fused, config: dict[str, int]) -> Description:
    return Description({})


_DESCRIBERS: dict[str, Callable[[Fused, dict[str, int]], Description]] = {
    "direct": _product,
    "sparse": _product,
    "winograd": _winograd,
    "linear": _linear,
    "depthwise": _depthwise,
    "spread": _spread,
    "phases": _phases,
    "max_pool": _pool,
    "average_pool": _pool,
    "lrn": _lrn,
    "softmax": _nothing,
    "pointwise": _nothing,
}
