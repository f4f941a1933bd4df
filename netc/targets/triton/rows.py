"""Kernels without a window: elementwise chains, an image's repacking, softmax, global pooling."""

from __future__ import annotations

from netc.ir import ops
from netc.ir.dims import ceil_div
from netc.passes.legalize.long_sums import is_long
from netc.passes.schedule.buffers import width
from netc.passes.schedule.fused import Fused, pixels
from netc.targets.triton import elementwise
from netc.targets.triton.kernel import WAIT, Kernel, fill, statements

_TILE = """
    row = tl.program_id(0) // TILES_ACROSS * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    column = tl.program_id(0) % TILES_ACROSS * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    has_row = row < ROWS
    has_column = column < COLUMNS
"""

_SOFTMAX = """
    $tile
    a = tl.load(x + row * X_STRIDE + column, has_row & has_column, 0.0).to(tl.float32)
    a = tl.where(has_column, a, float("-inf"))
    powers = tl.exp(a - tl.max(a, 1)[:, None])
    acc = powers / tl.sum(powers, 1)[:, None]
    $epilogue
"""

_GLOBAL_POOL = """
    row = tl.program_id(0) // TILES_ACROSS + tl.zeros((1, 1), tl.int32)
    column = tl.program_id(0) % TILES_ACROSS * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    has_row = row < ROWS
    has_column = column < COLUMNS
    channel = column
    has_channel = has_column
    $wait
    $start
    $loop
        place = first + tl.arange(0, BLOCK_M)[:, None]
        pixel = row * PLANE + place
        inside = place < PLANE
        $read
        $combine
    $finish
    $epilogue
"""
_FIXED_LOOP = """
    for first in range(0, PLANE, BLOCK_M):
"""
# Triton's interpreter takes only a constant in `range`, and a constant is compiled for each size.
_SYMBOLIC_LOOP = """
    first = -BLOCK_M
    while first + BLOCK_M < PLANE:
        first += BLOCK_M
"""


def tile(kernel: Kernel, fused: Fused) -> str:
    """Gives each program a tile of the result."""
    across = ceil_div(fused.columns, kernel.config["block_n"])
    kernel.declare(ROWS=fused.rows, COLUMNS=fused.columns, TILES_ACROSS=across)
    kernel.grid = (ceil_div(fused.rows, kernel.config["block_m"]) * across,)
    return fill(_TILE) + WAIT


def pointwise(kernel: Kernel, fused: Fused) -> None:
    kernel.body = tile(kernel, fused) + elementwise.epilogue(kernel, fused)


def after_library(kernel: Kernel, fused: Fused, product: str) -> None:
    """The epilogue alone, on the dense result of the call `product`."""
    kernel.pointer("x", product)
    read = "acc = tl.load(x + row * COLUMNS + column, has_row & has_column, 0.0).to(tl.float32)\n"
    read += elementwise.add_bias(kernel, fused)
    kernel.body = tile(kernel, fused) + read + elementwise.epilogue(kernel, fused)


def pack(kernel: Kernel, fused: Fused) -> None:
    lines = tile(kernel, fused).splitlines()
    (x,) = fused.lead.inputs
    kernel.declare(COLUMNS=width(x), PADDED=fused.columns)
    if fused.prologue:
        lines.append(f"a = {elementwise.compute(kernel, fused.prologue, {}, lines)}")
    else:
        lines.append(f"a = {elementwise.load(kernel, x, x)}")
    padded = "tl.where(has_column, a, 0.0)"
    kernel.body = statements(
        [*lines, elementwise.store(kernel, fused, padded, "(column < PADDED)")]
    )


def softmax(kernel: Kernel, fused: Fused) -> None:
    kernel.matrix("x", fused.x)
    kernel.body = fill(
        _SOFTMAX, tile=tile(kernel, fused), epilogue=elementwise.epilogue(kernel, fused)
    )


def global_pool(kernel: Kernel, fused: Fused) -> None:
    """Writes a global pooling, with one program for each image and range of channels.

    BLOCK_M counts pixels of the input.
    """
    across = ceil_div(fused.columns, kernel.config["block_n"])
    kernel.declare(
        ROWS=fused.rows, COLUMNS=fused.columns, TILES_ACROSS=across, PLANE=pixels(fused.x)
    )
    kernel.grid = (fused.rows * across,)
    is_max = isinstance(fused.lead.op, ops.GlobalMaxPool | ops.MaxPool)
    drifts = not is_max and is_long(pixels(fused.x) // 64)  # each lane adds a share of the plane
    wide, total = "tl.float64" if drifts else "tl.float32", "tl.sum(seen, 0)[None, :]"
    mean = elementwise.mean(fused, f"{total}.to(tl.float32)" if drifts else total, "PLANE")
    result = "tl.max(seen, 0)[None, :]" if is_max else mean
    widened = "a.to(tl.float32)"
    combined = kernel.call("maximum", "seen", widened) if is_max else f"seen + {widened}"
    neutral = 'float("-inf")' if is_max else "0.0"
    kernel.body = fill(
        _GLOBAL_POOL,
        wait=WAIT,
        loop=fill(_FIXED_LOOP if isinstance(pixels(fused.x), int) else _SYMBOLIC_LOOP),
        start=f"seen = tl.full((BLOCK_M, BLOCK_N), {neutral}, {wide})\n",
        read=elementwise.read(kernel, fused, neutral),
        combine=f"seen = {combined}\n",
        finish=f"acc = {result}\n",
        epilogue=elementwise.epilogue(kernel, fused),
    )
