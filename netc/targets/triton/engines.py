"""The ways to run a fused group, the most promising first."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from netc.ir.dims import ceil_div
from netc.ir.schedule import Engine
from netc.passes.schedule.fused import Fused, pixels
from netc.passes.schedule.machine import GPU, Kind
from netc.passes.schedule.sizes import typical
from netc.targets.triton import costs
from netc.targets.triton.costs import PROCESSORS, Product, Tile

LIBRARIES = {"cudnn": (Kind.CONV, Kind.DEPTHWISE), "cublas": (Kind.LINEAR,)}

_SHORTLIST = 12
_HEAVY = (Kind.DEPTHWISE, Kind.LRN, Kind.LRN_POOL)  # two vectors a thread would spill registers


def candidates(fused: Fused, sizes: Mapping[str, int], *, tf32: bool) -> list[Engine]:
    rows = typical(fused.rows, sizes)
    if fused.kind == Kind.GLOBAL_POOL:
        return [_global_pool(typical(pixels(fused.x), sizes), fused.columns)]
    plain = _row_tiles(fused, rows)
    libraries = [Engine(name, plain[0]) for name, kinds in LIBRARIES.items() if fused.kind in kinds]
    if fused.kind not in (Kind.CONV, Kind.LINEAR):
        return [*(Engine("triton", config) for config in plain), *libraries]
    work = Product.of(fused, rows, tf32=tf32)
    cycles = {
        Engine("triton", tuple(tile._asdict().items())): costs.cycles(work, tile)
        for tile in costs.tiles(work)
    }
    cycles |= dict.fromkeys(libraries, costs.library_cycles(work))
    return sorted(cycles, key=cycles.__getitem__)


def shortlist(ranked: Sequence[Engine]) -> list[Engine]:
    """The engines to time: the libraries, and the best tiles that differ in more than depth."""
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


def _row_tiles(fused: Fused, rows: int) -> list[tuple[tuple[str, int], ...]]:
    """Tile sizes for an elementwise or window kernel, the most promising first.

    A thread takes one vector while that leaves the card short of programs, and then two.
    """
    if fused.kind == Kind.SOFTMAX:
        n = _power_of_two(fused.columns)
        return [_config(min(max(1024 // n, 1), _power_of_two(rows)), n, min(max(n // 1024, 4), 32))]
    # With fewer columns than threads, Triton loads a row of weights in the layout of the tile.
    widths = (64, 32, 16, 8)
    snug = (n for n in widths if ceil_div(fused.columns, n) * n <= fused.columns * 1.125)
    n = next(snug, min(_power_of_two(fused.columns), 32))
    is_lrn = fused.kind in (Kind.LRN, Kind.LRN_POOL)
    n = max(n, GPU.lrn_reach) if is_lrn else n
    is_large = rows * fused.columns > 2048 * 8 * PROCESSORS and fused.kind not in _HEAVY
    areas = (2048, 1024, 4096) if is_large else (1024, 2048)
    tiles = (_config(min(area // n, _power_of_two(rows)), n, 4) for area in areas)
    return list(dict.fromkeys(tiles))


def _global_pool(plane: int, columns: int) -> Engine:
    m = min(_power_of_two(plane), 256)
    return Engine("triton", _config(m, min(_power_of_two(columns), 32 if m <= 64 else 16), 4))


def _config(m: int, n: int, warps: int) -> tuple[tuple[str, int], ...]:
    return ("block_m", m), ("block_n", n), ("warps", warps)


def _power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()
