"""Convolution and inner product as one implicit GEMM on the tensor cores.

Rows are the pixels of the result, columns are filters, and the sum runs over the window's cells
and their channels. Nothing is unfolded in memory.
"""

from __future__ import annotations

from collections.abc import Mapping

from netc.ir import Dim, DType
from netc.ir.dims import ceil_div
from netc.passes.schedule.buffers import width
from netc.passes.schedule.fused import Fused
from netc.targets.triton import elementwise, windows
from netc.targets.triton.kernel import WAIT, Kernel, fill

_GEMM = """
    # Neighbouring programs take the same rows, so that those are fetched once.
    tile = tl.program_id(0)
    row = tile // TILES_ACROSS * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    has_row = row < ROWS
    $columns
    $corners
    acc = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    $bias
    $wait
    for step in range(STEPS):
        $start
        k = start + tl.arange(0, BLOCK_K)
        $channels
        $cells
        $read
        b = tl.load(weight + column * DEPTH + k[:, None], has_column & (k[:, None] < DEPTH), 0.0)
        $product
    $reduce
    $epilogue
"""

_COLUMNS = """
    column = tile % TILES_ACROSS * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    has_column = column < FILTERS
"""
_GROUPED_COLUMNS = """
    group = tile % TILES_ACROSS // GROUP_TILES
    member = tile % GROUP_TILES * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    column = group * FILTERS + member
    has_column = member < FILTERS
"""

# Where a step stays within one cell of the window, the cell is a scalar and costs next to nothing.
# Triton 3.6 cannot tell that `start % CHANNELS` is aligned, and would load element by element.
_ONE_CELL = """
    cell = start // CHANNELS
    channel = start // BLOCK_K % (CHANNELS // BLOCK_K) * BLOCK_K + tl.arange(0, BLOCK_K)[None, :]
"""
_SEVERAL_CELLS = """
    cell = k[None, :] // CHANNELS
    channel = k[None, :] % CHANNELS
"""

_WIDEN = """
    if INTERPRETED:  # the interpreter's product takes bfloat16 for integers
        a, b = a.to(tl.float32), b.to(tl.float32)
"""

_REDUCE = """
    # The last program to finish a tile adds up its parts, always in the same order.
    place = tl.arange(0, BLOCK_M)[:, None] * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    parts = partials + tile.to(tl.int64) * (SPLIT * BLOCK_M * BLOCK_N) + place
    tl.store(parts + tl.program_id(1) * (BLOCK_M * BLOCK_N), acc, has_row)
    tl.debug_barrier()
    if tl.atomic_add(arrivals + tile, 1, sem="acq_rel") < SPLIT - 1:
        return
    tl.store(arrivals + tile, 0)
    acc = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for part in tl.static_range(SPLIT):
        acc += tl.load(parts + part * (BLOCK_M * BLOCK_N), has_row, 0.0, cache_modifier=".cg")
"""


def tiles(fused: Fused, config: Mapping[str, int]) -> Dim:
    groups = fused.window.groups
    across = groups * ceil_div(fused.columns // groups, config["block_n"])
    return ceil_div(fused.rows, config["block_m"]) * across


def scratch_bytes(fused: Fused, config: Mapping[str, int]) -> Dim:
    """The bytes for the partial sums of a split-K product."""
    if config.get("split", 1) == 1:
        return 0
    return tiles(fused, config) * config["split"] * config["block_m"] * config["block_n"] * 4


def write(kernel: Kernel, fused: Fused, *, tf32: bool) -> None:
    window, config = fused.window, kernel.config
    channels, split = width(fused.x) // window.groups, config["split"]
    _declare_sizes(kernel, fused, channels)
    kernel.grid = (tiles(fused, config), split)

    read = elementwise.read(kernel, fused, pads=any(map(any, window.pads)))
    weight = fused.lead.inputs[1]
    shape = (fused.columns, channels, *window.kernel)
    rounds = tf32 and weight.dtype == DType.FLOAT32
    stored = kernel.tensors.weight(weight, "weight", shape, (0, 2, 3, 1), as_tf32=rounds)
    kernel.pointer("weight", stored)
    if split > 1:
        kernel.pointer("partials", kernel.tensors.scratch(fused.lead))
        kernel.pointer("arrivals", f"plan.counters({kernel.tensors.dim(kernel.grid[0])})")
    step = "(tl.program_id(1) * STEPS + step)" if split > 1 else "step"
    is_plain = window.is_one_pixel
    kernel.body = fill(
        _GEMM,
        columns=fill(_GROUPED_COLUMNS if window.groups > 1 else _COLUMNS),
        corners="pixel = row\ninside = has_row\n" if is_plain else windows.corners(kernel, fused),
        bias=elementwise.add_bias(kernel, fused),
        wait=WAIT,
        start=f"start = {step} * BLOCK_K\n",
        channels=_channels(fused, is_aligned=channels % config["block_k"] == 0),
        cells="" if is_plain else fill(windows.CELL),
        read=read,
        product=_product(kernel, fused, tf32=tf32),
        reduce=fill(_REDUCE) if split > 1 else "",
        epilogue=elementwise.epilogue(kernel, fused),
    )


def _declare_sizes(kernel: Kernel, fused: Fused, channels: int) -> None:
    config, groups = kernel.config, fused.window.groups
    group_tiles = ceil_div(fused.columns // groups, config["block_n"])
    kernel.declare(BLOCK_K=config["block_k"])
    if config["split"] > 1:
        kernel.declare(SPLIT=config["split"])
    kernel.declare(ROWS=fused.rows)
    if groups > 1 or not fused.window.is_one_pixel:
        kernel.declare(CHANNELS=channels)
    kernel.declare(FILTERS=fused.columns // groups, DEPTH=fused.depth)
    kernel.declare(TILES_ACROSS=group_tiles * groups)
    if groups > 1:
        kernel.declare(GROUP_TILES=group_tiles)
    kernel.declare(STEPS=ceil_div(fused.depth, config["block_k"] * config["split"]))


def _channels(fused: Fused, *, is_aligned: bool) -> str:
    if fused.window.is_one_pixel:
        text = "channel = k[None, :]\n"
    else:
        text = fill(_ONE_CELL if is_aligned else _SEVERAL_CELLS)
    offset = "channel += group * CHANNELS\n" if fused.window.groups > 1 else ""
    return f"{text}{offset}has_channel = k[None, :] < DEPTH\n"


def _product(kernel: Kernel, fused: Fused, *, tf32: bool) -> str:
    if (dtype := fused.lead.output.dtype) != DType.FLOAT32:
        narrow = "a = a.to(b.dtype)\n" if fused.prologue else ""
        widen = fill(_WIDEN) if dtype == DType.BFLOAT16 else ""
        return f"{narrow}{widen}acc = tl.dot(a, b, acc)\n"
    if tf32:
        # The tensor cores drop the low bits, a bias that adds up. The weights are stored rounded.
        return (
            f'acc = tl.dot({kernel.call("round_to_tf32", "a")}, b, acc, input_precision="tf32")\n'
        )
    # Three TF32 products of the high and low halves keep the precision of float32.
    return 'acc = tl.dot(a, b, acc, input_precision="tf32x3")\n'
