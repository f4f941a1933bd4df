"""LRN across channels, alone or in one kernel with the max pooling before or after it.

A load that is shifted by one channel could not be a vector. So a tile is loaded three times, in
place and a whole vector to each side, and the neighbours are picked out of a thread's registers.
"""

from __future__ import annotations

from netc.ir import ops
from netc.passes.schedule.fused import Fused
from netc.passes.schedule.machine import GPU
from netc.targets.triton import elementwise, rows, windows
from netc.targets.triton.elementwise import number
from netc.targets.triton.kernel import Kernel, statements

_TILES = {
    "below": f"(column - {GPU.lrn_reach})",
    "here": "column",
    "above": f"(column + {GPU.lrn_reach})",
}


def alone(kernel: Kernel, fused: Fused) -> None:
    kernel.matrix("x", fused.x)
    loads = statements(f"{name} = {_load(name, 'row', 'has_row', '0.0')}" for name in _TILES)
    parts = rows.tile(kernel, fused), loads, _normalise(kernel, fused, "acc")
    kernel.body = "".join(parts) + elementwise.epilogue(kernel, fused)


def with_pool(kernel: Kernel, fused: Fused) -> None:
    kernel.matrix("x", fused.x)
    (_pool_first if isinstance(fused.lead.op, ops.LRN) else _pool_last)(kernel, fused)


def _pool_first(kernel: Kernel, fused: Fused) -> None:
    loads = {name: _load(name, "pixel", "inside", 'float("-inf")') for name in _TILES}
    windows.slide(
        kernel,
        fused,
        start=statements(f"{name} = {windows.lowest(fused, is_raw=True)}" for name in _TILES),
        visit=statements(
            f"{name} = {kernel.call('maximum', name, loads[name])}" for name in _TILES
        ),
        finish=statements(f"{name} = tl.where({_exists(name)}, {name}, 0.0)" for name in _TILES)
        + _normalise(kernel, fused, "acc"),
    )


def _pool_last(kernel: Kernel, fused: Fused) -> None:
    loads = statements(f"{name} = {_load(name, 'pixel', 'inside', '0.0')}" for name in _TILES)
    keep = f"acc = tl.where(inside, {kernel.call('maximum', 'acc', 'a')}, acc)\n"
    start = f"acc = {windows.lowest(fused, is_raw=False)}\n"
    windows.slide(kernel, fused, start=start, visit=loads + _normalise(kernel, fused, "a") + keep)


def _exists(name: str) -> str:
    column = _TILES[name]
    is_before_end = f"({column} < COLUMNS)"
    return f"({column} >= 0) & {is_before_end}" if name == "below" else is_before_end


def _load(name: str, row: str, has_row: str, fill: str) -> str:
    return f"tl.load(x + {row} * X_STRIDE + {_TILES[name]}, {has_row} & {_exists(name)}, {fill})"


def _normalise(kernel: Kernel, fused: Fused, result: str) -> str:
    op = next(node.op for node in fused.core if isinstance(node.op, ops.LRN))
    lines, lanes = [], []
    for name in _TILES:
        lanes += (own := [f"{name[0]}{lane}" for lane in range(GPU.lrn_reach)])
        squares = f"{name}.to(tl.float32) * {name}.to(tl.float32)"
        lines.append(f"{', '.join(own)} = {kernel.call('unweave', squares, 'BLOCK_M', 'BLOCK_N')}")
    firsts = range(GPU.lrn_reach - op.size // 2, 2 * GPU.lrn_reach - op.size // 2)
    sums = ", ".join(" + ".join(lanes[first : first + op.size]) for first in firsts)
    lines.append(f"energy = {kernel.call('weave', sums, 'BLOCK_M', 'BLOCK_N')}")
    lines.append(f"base = {number(float(op.k))} + {number(op.alpha / op.size)} * energy")
    if op.beta == 0.75:  # nearly always, and two roots are much cheaper than a power
        lines += ["root = tl.rsqrt(base)", "gain = root * tl.sqrt(root)"]
    else:
        lines.append(f"gain = tl.exp2({number(-float(op.beta))} * tl.log2(base))")
    return statements([*lines, f"{result} = here.to(tl.float32) * gain"])
