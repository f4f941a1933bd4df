"""The ways to run a fused group, best first by a cost model.

The model counts cycles on a card like the H100. Its constants come from the card's specification,
not from timings, and only the order that they give is used. `--tune` replaces it by measurement.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from netc.ir import DType
from netc.ir.schedule import Engine
from netc.passes.kernels import LRN_REACH, Kind
from netc.targets.triton.fused import Fused, pixels
from netc.targets.triton.sizes import typical

LIBRARIES = {"cudnn": (Kind.CONV, Kind.DEPTHWISE), "cublas": (Kind.LINEAR,)}

_SHORTLIST = 12

_PROCESSORS = 132
_PRODUCTS = 3400  # float16 multiply-adds of one multiprocessor in a cycle
_L2_BYTES = 32  # that reach one multiprocessor in a cycle
_MEMORY_BYTES = 1700  # that reach the whole card in a cycle
_LATENCY = 700  # of a load
_LAUNCH = 3500
_SHARED_BYTES = 227 * 1024
PORTABLE_SHARED_BYTES = 99 * 1024  # what every card from sm_80 on can give a program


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


def candidates(fused: Fused, sizes: Mapping[str, int], *, tf32: bool) -> list[Engine]:
    rows = typical(fused.rows, sizes)
    if fused.kind == Kind.GLOBAL_POOL:
        return [_global_pool(typical(pixels(fused.x), sizes), fused.columns)]
    plain = _row_tiles(fused, rows)
    libraries = [Engine(name, plain[0]) for name, kinds in LIBRARIES.items() if fused.kind in kinds]
    if fused.kind not in (Kind.CONV, Kind.LINEAR):
        return [*(Engine("triton", config) for config in plain), *libraries]
    work = _product(fused, rows, tf32=tf32)
    costs = {
        Engine("triton", tuple(tile._asdict().items())): _cycles(work, tile)
        for tile in _tiles(work)
        if _shared_bytes(work, tile) <= PORTABLE_SHARED_BYTES
    }
    costs |= dict.fromkeys(libraries, _library_cycles(work, fused))
    return sorted(costs, key=costs.__getitem__)


def shortlist(ranked: Sequence[Engine]) -> list[Engine]:
    """Those worth timing: the library, and the best tiles that differ in more than their depth."""
    distinct: dict[object, Engine] = {}
    for engine in ranked:
        shape = [n for key, n in engine.config if key not in ("block_k", "stages")]
        distinct.setdefault((engine.name, *shape), engine)
    libraries = [engine for engine in ranked if engine.name in LIBRARIES]
    return list(dict.fromkeys([*list(distinct.values())[:_SHORTLIST], *libraries]))


def is_valid(engine: Engine, kind: str) -> bool:
    """Whether an engine from a tuning file can run a group of this kind."""
    config = dict(engine.config)
    if engine.name != "triton" and kind not in LIBRARIES.get(engine.name, ()):
        return False
    is_product = engine.name == "triton" and kind in (Kind.CONV, Kind.LINEAR)
    if config.keys() != set(Tile._fields if is_product else ("block_m", "block_n", "warps")):
        return False
    if not all(type(n) is int and 0 < n <= 1 << 15 for n in config.values()):
        return False
    return all(n.bit_count() == 1 for key, n in config.items() if key not in ("split", "stages"))


def _product(fused: Fused, rows: int, *, tf32: bool) -> Product:
    groups, dtype = fused.window.groups, fused.lead.output.dtype
    passes = 1 if dtype != DType.FLOAT32 else 2 if tf32 else 6
    channels = fused.depth // math.prod(fused.window.kernel)
    filters = fused.columns // groups
    return Product(rows, filters, fused.depth, groups, channels, dtype.numpy.itemsize, passes)


def _tiles(work: Product) -> Iterator[Tile]:
    heights = [n for n in (16, 32, 64, 128, 256) if n == 16 or n < 2 * work.rows]
    widths = [n for n in (16, 32, 64, 128, 256) if n == 16 or n < 2 * work.filters]
    depths = [n for n in (16, 32, 64, 128) if n == 16 or n < 2 * work.depth]
    # The halves of three-pass operands take registers, and so does a second accumulator.
    largest = 128 * 64 if work.passes > 2 else 128 * 256
    for m, n, k in product(heights, widths, depths):
        warps = 8 if m >= 128 and m * n * (2 if work.passes > 2 else 1) >= 128 * 128 else 4
        if (
            m * n > largest
            or (m + n) * k * work.itemsize * (2 if work.passes > 2 else 1) > 8192 * warps
        ):
            continue
        tiles = _ceil(work.rows, m) * _ceil(work.filters, n) * work.groups
        for split in (1, 2, 3, 4, 6, 8, 12, 16):
            steps = _ceil(work.depth, k * split)
            is_useful = (split - 1) * steps * k < work.depth and tiles * split <= 4 * _PROCESSORS
            if split == 1 or (is_useful and m * n * split <= 64 * 64 * 8):
                yield from (
                    Tile(m, n, k, split, warps, s) for s in sorted({min(3, steps), min(4, steps)})
                )


def _shared_bytes(work: Product, tile: Tile) -> int:
    operands = (tile.block_m + tile.block_n) * tile.block_k * work.itemsize
    copies = tile.stages + 2 * (work.passes > 2)
    return max(operands * copies, tile.block_m * tile.block_n * work.itemsize) + 1024


def _cycles(work: Product, tile: Tile) -> float:
    m, n, k, split, warps, stages = tile
    programs = _ceil(work.rows, m) * _ceil(work.filters, n) * work.groups * split
    steps = _ceil(work.depth, k * split)
    # Hopper's fastest instruction needs 64 rows, and narrow tiles wait for shared memory.
    rate = _PRODUCTS * (min(1, n / 128 + 0.25) if m >= 64 else 0.4) / work.passes
    fetched = (min(m, work.rows) + min(n, work.filters)) * max(k * work.itemsize, 64)
    addressing = m * k / (256 if work.channels % k == 0 or work.channels == work.depth else 96)
    step = max(m * n * k / rate, fetched / _L2_BYTES) + addressing + 30
    partials = 4 * min(m, work.rows) * n / _L2_BYTES if split > 1 else 0
    busy = steps * step + m * n * work.itemsize / _L2_BYTES + 2 * partials
    waiting = 2 * _LATENCY + steps * max(_LATENCY / max(stages - 1, 1) - step, 0)
    if split > 1:
        waiting += 3 * _LATENCY + split * partials

    registers = 32 * warps * 64 + m * n
    resident = max(min(_SHARED_BYTES // _shared_bytes(work, tile), 65536 // registers), 1)
    queue = _ceil(programs, _PROCESSORS)
    return queue * busy + _ceil(queue, resident) * waiting


def _library_cycles(work: Product, fused: Fused) -> float:
    """A library is taken to be near the card's peak, and pays for an epilogue of its own."""
    arithmetic = (
        work.rows * work.filters * work.depth * work.groups / (0.8 * _PRODUCTS * _PROCESSORS)
    )
    results = work.rows * fused.columns * work.itemsize
    weights = fused.columns * work.depth * work.itemsize
    inputs = work.rows * work.channels * work.groups * work.itemsize
    slowdown = 12 if work.passes > 2 else work.passes  # exact float32 has no tensor cores there
    product = max(arithmetic * slowdown, (inputs + weights + results) / _MEMORY_BYTES)
    passes = 2 * results + 2 * inputs * len(fused.prologue)
    return product + passes / _MEMORY_BYTES + _LAUNCH * (3 + len(fused.prologue))


def _row_tiles(fused: Fused, rows: int) -> list[tuple[tuple[str, int], ...]]:
    """One vector a thread while that leaves the card short of programs, and then two."""
    if fused.kind == Kind.SOFTMAX:
        n = _power_of_two(fused.columns)
        return [_config(min(max(1024 // n, 1), _power_of_two(rows)), n, min(max(n // 1024, 4), 32))]
    widths = (128, 64, 32, 16, 8)
    snug = (n for n in widths if _ceil(fused.columns, n) * n <= fused.columns * 1.125)
    n = next(snug, min(_power_of_two(fused.columns), 32))
    is_lrn = fused.kind in (Kind.LRN, Kind.LRN_POOL)
    n = max(n, LRN_REACH) if is_lrn else n
    is_large = rows * fused.columns > 2048 * 8 * _PROCESSORS and not is_lrn
    areas = (2048, 1024, 4096) if is_large else (1024, 2048, 512)
    tiles = (_config(min(area // n, _power_of_two(rows)), n, min(area // 256, 4)) for area in areas)
    return list(dict.fromkeys(tiles))


def _global_pool(plane: int, columns: int) -> Engine:
    m = min(_power_of_two(plane), 256)
    return Engine("triton", _config(m, min(_power_of_two(columns), 32 if m <= 64 else 16), 4))


def _config(m: int, n: int, warps: int) -> tuple[tuple[str, int], ...]:
    return ("block_m", m), ("block_n", n), ("warps", warps)


def _power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()


def _ceil(a: int, b: int) -> int:
    return -(-a // b)
