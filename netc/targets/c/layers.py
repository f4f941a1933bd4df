"""What each kernel is told of its layer: the members of its `Layer`, and its matrix of weights."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from netc.ir import Array, DType, Ints, ops
from netc.ir.dims import ceil_div
from netc.passes.schedule.buffers import width
from netc.passes.schedule.fused import Fused, Window
from netc.passes.schedule.machine import Kind
from netc.targets.c import text
from netc.targets.c.weights import Tensor


class Description(NamedTuple):
    members: dict[str, object]
    matrix: Tensor | None = None
    variant: str = ""  # the ending of the kernel's name, where its file has several


class Recipe(NamedTuple):
    """How an engine becomes a kernel, and how much of an epilogue that applies in registers."""

    file: str
    describe: Callable[[Fused, dict[str, int]], Description]
    activates: bool = False
    adds_residual: bool = False


def _geometry(window: Window) -> dict[str, object]:
    (top, bottom), (left, right) = window.pads
    names = ("kernel_h", "kernel_w", "stride_h", "stride_w", "dilation_h", "dilation_w")
    members = dict(zip(names, (*window.kernel, *window.stride, *window.dilation), strict=True))
    return {
        **members,
        "pad_top": top,
        "pad_left": left,
        "pad_bottom": bottom,
        "pad_right": right,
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
    """A row has a whole number of runs of 16 words."""
    dtype = fused.lead.inputs[1].dtype
    per_word = {DType.BFLOAT16: 2, DType.INT8: 4}.get(dtype, 1)
    variant = "_bf16" if dtype == DType.BFLOAT16 else ""
    return Description({}, Tensor(_matrices(fused), row_multiple=16 * per_word), variant)


def _winograd(fused: Fused, config: dict[str, int]) -> Description:
    """With a stride, each square of that many pixels is staged as the channels of one."""
    window, fold = fused.window, fused.window.stride[0]
    size = ceil_div(window.kernel[0], fold)
    variant = f"_{config['tile'] + size - 1}_{config['tile']}"
    if fold == 1:
        return _product(fused, config)._replace(variant=variant)
    (matrix,) = _matrices(fused)
    squares = _padded(matrix, (size * fold,) * 2).reshape(size, fold, size, fold, *matrix.shape[2:])
    members = _geometry(window._replace(kernel=(size, size), stride=(1, 1))) | config
    members |= {"fold": fold, "channels": width(fused.x) * fold * fold}
    return Description(members, Tensor(squares.swapaxes(1, 2)), variant)


def _padded(array: Array, extents: Ints) -> Array:
    """With zeros after its first two axes."""
    padded = np.zeros((*extents, *array.shape[2:]), array.dtype)
    padded[: array.shape[0], : array.shape[1]] = array
    return padded


def _depthwise(fused: Fused, config: dict[str, int]) -> Description:
    weights = fused.lead.inputs[1].array.transpose(1, 2, 3, 0)
    return Description(_geometry(fused.window), Tensor(weights))


def _undilated(fused: Fused) -> tuple[Window, Array]:
    """A deconvolution's weights as [height, width, channels, filters of a group], gaps filled."""
    op, weight = fused.lead.op, fused.lead.inputs[1]
    assert isinstance(op, ops.Deconv)
    taps = weight.array.transpose(2, 3, 0, 1)
    if op.dilation != (1, 1):
        filled = np.zeros((*op.reach(weight.type), *taps.shape[2:]), taps.dtype)
        filled[:: op.dilation[0], :: op.dilation[1]], taps = taps, filled
    return Window(taps.shape[:2], op.stride, op.pads, (1, 1), op.groups), taps


def _depthwise_deconv(fused: Fused, config: dict[str, int]) -> Description:
    window, taps = _undilated(fused)
    return Description(_geometry(window), Tensor(taps))


def _deconv(fused: Fused, config: dict[str, int]) -> Description:
    """Phase a of y[i * stride + a] is the sum of x[i - t] * w[t * stride + a] over t."""
    window, taps = _undilated(fused)
    (stride_h, stride_w), ((top, _), (left, _)) = window.stride, window.pads
    rows, columns = map(ceil_div, window.kernel, window.stride)
    split = _padded(taps, (rows * stride_h, columns * stride_w)).reshape(
        rows, stride_h, columns, stride_w, window.groups, -1, taps.shape[3]
    )
    matrices = split[::-1, :, ::-1].transpose(1, 3, 4, 0, 2, 5, 6)
    pads = ((rows - 1,) * 2, (columns - 1,) * 2)
    members = _geometry(Window((rows, columns), pads=pads, groups=window.groups)) | config
    members |= {"phases_h": stride_h, "phases_w": stride_w, "crop_top": top, "crop_left": left}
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
    return Description({"size": op.size} | {name: text.number(x) for name, x in numbers.items()})


def _nothing(fused: Fused, config: dict[str, int]) -> Description:
    return Description({})


RECIPES = {
    "direct": Recipe("direct", _product, activates=True, adds_residual=True),
    "sparse": Recipe("sparse", _product, activates=True, adds_residual=True),
    "winograd": Recipe("winograd", _winograd, activates=True, adds_residual=True),
    "linear": Recipe("linear", _linear, activates=True, adds_residual=True),
    "deconv": Recipe("deconv", _deconv, activates=True, adds_residual=True),
    "depthwise": Recipe("depthwise", _depthwise, activates=True),
    "depthwise_deconv": Recipe("depthwise_deconv", _depthwise_deconv, activates=True),
    "direct_int8": Recipe("direct_int8", _product, activates=True, adds_residual=True),
    "linear_int8": Recipe("linear_int8", _linear, activates=True, adds_residual=True),
    "depthwise_int8": Recipe("depthwise_int8", _depthwise, activates=True),
    "max_pool_int8": Recipe("max_pool_int8", _pool),
    "max_pool": Recipe("pool", _pool),
    "average_pool": Recipe("pool", _pool),
    "lrn": Recipe("lrn", _lrn),
    "softmax": Recipe("softmax", _nothing),
    "pointwise": Recipe("pointwise", _nothing),
}
