"""What a matrix product costs with each tile, and in a library, in cycles of an H100.

The constants are round numbers from the card's specification, not timings, and only the order that
they give is used. `--tune` replaces that order by measurement.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from netc.ir import DType
from netc.ir.dims import ceil_div
from netc.passes.schedule.fused import Fused
from netc.passes.schedule.fusion import Step

PROCESSORS = 132
PORTABLE_SHARED_BYTES = 99 * 1024  # what every card from sm_80 on can give a program

_PRODUCTS = 2048  # float16 multiply-adds of one multiprocessor in a cycle
_OWN_SHARE, _LIBRARY_SHARE = 0.7, 0.75  # of that peak
_L2_BYTES = 40  # that reach one multiprocessor in a cycle
_MEMORY_BYTES = 1700  # that reach the whole card in a cycle
_LATENCY = 600  # of a load
_STEP = 120  # the barriers of one step of the sum
_START = 150  # of a program
_LIBRARY_START = 14000  # a library's kernel fills and drains the card, and overlaps with nothing
_LAUNCH = 3500
_SHARED_BYTES = 227 * 1024
_REGISTERS = 65536

_SIDES = (16, 32, 64, 128, 256)


class Tile(NamedTuple):
    block_m: int
    block_n: int
    block_k: int
    split: int
    warps: int
    stages: int


class Product(NamedTuple):
    """`groups` matrix products of [rows, depth] by [depth, filters]."""

    rows: int
    filters: int
    depth: int
    groups: int
    channels: int
    itemsize: int
    passes: int  # the cost of a multiply-add, in those of float16
    prologue: int  # ops
    residuals: int  # the tensors that the epilogue reads

    @classmethod
    def of(cls, fused: Fused, rows: int, *, tf32: bool) -> Product:
        window, dtype = fused.window, fused.lead.output.dtype
        read = Step(fused.kind, [fused.lead, *fused.epilogue]).inputs
        return cls(
            rows=rows,
            filters=fused.columns // window.groups,
            depth=fused.depth,
            groups=window.groups,
            channels=fused.depth // math.prod(window.kernel),
            itemsize=dtype.numpy.itemsize,
            passes=1 if dtype != DType.FLOAT32 else 2 if tf32 else 6,
            prologue=len(fused.prologue),
            residuals=sum(not x.is_stored for x in read) - 1,
        )

    @property
    def is_halved(self) -> bool:
        """Whether each operand is split into a high and a low half, which doubles its room."""
        return self.passes > 2

    @property
    def changes_operand(self) -> bool:
        """Whether the input passes through registers: for a prologue, or to be rounded to TF32."""
        return self.prologue > 0 or self.passes == 2


def tiles(work: Product) -> Iterator[Tile]:
    """Yields the tiles that fit the registers and the shared memory of every card."""
    # From 128 channels on, Triton no longer loads a prologue's constants ahead of time.
    deepest = min(work.depth, 64 if work.prologue else 128)
    sides = (
        [side for side in _SIDES if side == 16 or side < 2 * extent]
        for extent in (work.rows, work.filters, deepest)
    )
    for m, n, k in product(*sides):
        warps = _warps(work, m, n, k)
        if _tile_registers(work, m, n, k) > warps * 32 * 160:
            continue
        for split in _splits(work, m, n, k):
            steps = ceil_div(work.depth, k * split)
            depths = {min(stages, steps + 1) for stages in (3, 4, 6)} if steps > 1 else {1}
            for stages in sorted(depths):
                # Only Hopper keeps a buffer for every stage, and it has the room.
                if _shared_bytes(work, m, n, k, max(stages - 1, 1)) <= PORTABLE_SHARED_BYTES:
                    yield Tile(m, n, k, split, warps, stages)


def _warps(work: Product, m: int, n: int, k: int) -> int:
    if m >= 128 and _tile_registers(work, m, n, k) > 4 * 32 * 120:
        return 8
    # With more, no thread would have 16 bytes to load at once.
    return min(4, max(m, n) * k * work.itemsize // (16 * 32))


def _splits(work: Product, m: int, n: int, k: int) -> Iterator[int]:
    """Yields the split-K factors that help to fill the card and leave no part empty."""
    yield 1
    for split in (2, 3, 4, 6, 8, 12, 16):
        is_full = (split - 1) * ceil_div(work.depth, k * split) * k < work.depth
        has_room = _programs(work, m, n) * split <= 4 * PROCESSORS
        if is_full and has_room and m * n * split <= 64 * 64 * 8:
            yield split


def _programs(work: Product, m: int, n: int) -> int:
    return ceil_div(work.rows, m) * ceil_div(work.filters, n) * work.groups


def _tile_registers(work: Product, m: int, n: int, k: int) -> int:
    """Counts the registers for the accumulator, the epilogue's loads and the operands."""
    addresses = (m + n) * k * work.itemsize // 8
    if work.is_halved:
        return 2 * m * n + 4 * (m + n) * k
    loaded = min(work.residuals, 2) * m * n * work.itemsize // 4
    return m * n + max(loaded, addresses + 2 * m * k * work.changes_operand)


def _shared_bytes(work: Product, m: int, n: int, k: int, buffers: int) -> int:
    copies = buffers + 2 * work.is_halved + work.changes_operand
    return max((m + n) * k * copies, m * n) * work.itemsize + 1024


def cycles(work: Product, tile: Tile) -> float:
    """Estimates the cycles of a product with this tile.

    Programs that share a multiprocessor hide each other's latency, but not each other's work.
    """
    m, n, k, split, warps, stages = tile
    steps = ceil_div(work.depth, k * split)
    arithmetic, loading = _step_cycles(work, tile)
    results = min(m, work.rows) * n
    storing = results * (work.itemsize * (1 + work.residuals) + 8 * (split > 1)) / _L2_BYTES
    ending = storing + m * n / 16 + _LATENCY * (1 + (work.residuals > 0))
    if split > 1:
        ending += 3 * _LATENCY + split * results * 4 / _L2_BYTES
    step = max(arithmetic, loading, _LATENCY / max(stages - 1, 1))
    alone = _LATENCY + min(arithmetic, loading) + steps * step + ending
    busy = max(steps * arithmetic + m * n / 16, steps * loading + storing) + _START

    registers = 32 * warps * 32 + _tile_registers(work, m, n, k)
    room = min(_SHARED_BYTES // _shared_bytes(work, m, n, k, stages), _REGISTERS // registers)
    queue = ceil_div(_programs(work, m, n) * split, PROCESSORS)
    together = max(min(room, queue), 1)
    # The first wave starts in step and waits as one. The later ones have drifted apart.
    return queue * busy + (alone - busy) * (1 + (ceil_div(queue, together) - 1) / together)


def _step_cycles(work: Product, tile: Tile) -> tuple[float, float]:
    """The cycles of arithmetic and of loads for one `block_k` of the sum."""
    m, n, k = tile[:3]
    # Hopper's fastest instruction needs 64 rows, and narrow tiles wait for shared memory.
    share = _OWN_SHARE * min(1, n / 256 + 0.5) * (1 if m >= 64 else 0.5)
    is_regular = work.channels % k == 0 or work.channels == work.depth
    addressing = m * k * ((1 if is_regular else 3) + 2 * work.prologue) / 128
    # A request for less than a whole cache line costs nearly as much as one for all of it.
    line = max(k * work.itemsize, 96)
    fetched = (min(m, work.rows) + min(n, work.filters)) * line
    return m * n * k * work.passes / (_PRODUCTS * share) + addressing + _STEP, fetched / _L2_BYTES


def library_cycles(work: Product) -> float:
    """Estimates the cycles of cuDNN or cuBLAS: near the card's peak, plus a separate epilogue."""
    filters = work.filters * work.groups
    slowdown = 12 if work.is_halved else work.passes  # exact float32 has no tensor cores there
    if work.groups > 1 or work.channels % 8:  # its best kernels take neither
        slowdown *= 2
    rate = _LIBRARY_SHARE * _PRODUCTS * PROCESSORS / slowdown
    inputs, results = work.rows * work.channels * work.groups, work.rows * filters
    traffic = (inputs + filters * work.depth + results) * work.itemsize / _MEMORY_BYTES
    unfolded = work.rows * work.depth * work.groups * work.itemsize / (_L2_BYTES * PROCESSORS)
    around = ((2 + work.residuals) * results + 2 * work.prologue * inputs) * work.itemsize
    launches = _LIBRARY_START + _LAUNCH * (1 + work.prologue)
    return max(results * work.depth / rate, traffic, unfolded) + around / _MEMORY_BYTES + launches
