"""Kernels that slide a window over each channel by itself: pooling and depthwise convolution."""

from __future__ import annotations

import math
from collections.abc import Mapping

from netc.ir import DType, ops
from netc.ir.types import FLT_MAX
from netc.passes.schedule.buffers import width
from netc.passes.schedule.fused import Fused
from netc.targets.triton import elementwise, rows
from netc.targets.triton.kernel import Kernel, fill

_MOST_UNROLLED = 9  # cells

_CORNERS = """
    top = row // OUT_W % OUT_H * STRIDE_H - PAD_H
    left = row % OUT_W * STRIDE_W - PAD_W
    corner = (row // (OUT_H * OUT_W) * H + top) * W + left
"""

CELL = """
    down = cell // KERNEL_W * DILATION_H
    right = cell % KERNEL_W * DILATION_W
    pixel = corner + (down * W + right)
    inside = has_row & (top + down >= 0) & (top + down < H)
    inside &= (left + right >= 0) & (left + right < W)
"""

_WINDOW = """
    $tile
    $corners
    $start
    $loop
        $cell
        $visit
    $finish
    $epilogue
"""

_OWN_CHANNEL = "channel = column\nhas_channel = has_column\n"
_ZEROS = "acc = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)\n"

# Caffe's divisor counts the padding, but not what a last window hangs over it.
_WITH_PADS = """
    height = tl.minimum(top + KERNEL_H, H + END_H) - top
    width = tl.minimum(left + KERNEL_W, W + END_W) - left
"""
_WITHOUT_PADS = """
    height = tl.minimum(top + KERNEL_H, H) - tl.maximum(top, 0)
    width = tl.minimum(left + KERNEL_W, W) - tl.maximum(left, 0)
"""


def corners(kernel: Kernel, fused: Fused, *, has_height: bool = False) -> str:
    """Finds where the window of each row starts. `CELL` goes on from there.

    Neither needs the window's height, which `has_height` declares too.
    """
    window = fused.window
    pairs = {
        "": fused.x.shape[2:],
        "OUT_": fused.y.shape[2:] or (1, 1),
        "KERNEL_": window.kernel,
        "STRIDE_": window.stride,
        "DILATION_": window.dilation,
        "PAD_": [before for before, _ in window.pads],
    }
    for prefix, (height, across) in pairs.items():
        if has_height or prefix != "KERNEL_":
            kernel.declare(**{f"{prefix}H": height})
        kernel.declare(**{f"{prefix}W": across})
    return fill(_CORNERS)


def slide(
    kernel: Kernel,
    fused: Fused,
    *,
    start: str,
    visit: str,
    finish: str = "",
    sizes: Mapping[str, int] = {},
) -> None:
    """Writes a loop over each window from three hooks. `sizes` are further sizes that they use."""
    tile, find_corners = rows.tile(kernel, fused), corners(kernel, fused, has_height=True)
    kernel.declare(**sizes)
    loop = "tl.static_range" if math.prod(fused.window.kernel) <= _MOST_UNROLLED else "range"
    kernel.body = fill(
        _WINDOW,
        tile=tile,
        corners=find_corners,
        start=start,
        loop=f"for cell in {loop}(KERNEL_H * KERNEL_W):\n",
        cell=fill(CELL),
        visit=visit,
        finish=finish,
        epilogue=elementwise.epilogue(kernel, fused),
    )


def depthwise(kernel: Kernel, fused: Fused) -> None:
    read = elementwise.read(kernel, fused)
    weight = kernel.tensors.weight(fused.lead.inputs[1], "weight", order=(2, 3, 1, 0))
    kernel.pointer("weight", weight)
    channel = _OWN_CHANNEL
    if (multiplier := fused.columns // width(fused.x)) > 1:
        kernel.declare(MULTIPLIER=multiplier)
        channel = "channel = column // MULTIPLIER\nhas_channel = has_column\n"
    product = """
        b = tl.load(weight + cell * COLUMNS + column, has_column, 0.0)
        acc += a.to(tl.float32) * b.to(tl.float32)
    """.rstrip(" ")
    slide(
        kernel,
        fused,
        start=channel + _ZEROS,
        visit=read + fill(product),
        finish=elementwise.add_bias(kernel, fused),
    )


def pool(kernel: Kernel, fused: Fused) -> None:
    if isinstance(op := fused.lead.op, ops.AvgPool):
        visit = elementwise.read(kernel, fused) + "acc += a.to(tl.float32)\n"
        divisor = fill(_WITH_PADS if op.count_pads else _WITHOUT_PADS)
        finish = f"{divisor}acc = {elementwise.mean(fused, 'acc', '(height * width)')}\n"
        ends = {"END_H": op.pads[0][1], "END_W": op.pads[1][1]} if op.count_pads else {}
        slide(kernel, fused, start=_OWN_CHANNEL + _ZEROS, visit=visit, finish=finish, sizes=ends)
        return
    is_raw, keep = not fused.prologue, f"acc = {kernel.call('maximum', 'acc', 'a')}\n"
    slide(
        kernel,
        fused,
        start=f"{_OWN_CHANNEL}acc = {lowest(fused, is_raw=is_raw)}\n",
        visit=elementwise.read(kernel, fused, 'float("-inf")') + keep,
        finish="acc = acc.to(tl.float32)\n",
    )


def lowest(fused: Fused, *, is_raw: bool) -> str:
    """A tile to start a maximum from. On raw float16, one instruction compares two numbers."""
    if is_raw and fused.x.dtype == DType.FLOAT16:
        return 'tl.full((BLOCK_M, BLOCK_N), float("-inf"), tl.float16)'
    return f"tl.full((BLOCK_M, BLOCK_N), {-FLT_MAX!r}, tl.float32)"
