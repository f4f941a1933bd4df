"""Functions that kernels call. A generated module gets a copy of those that it uses."""

from __future__ import annotations

from collections.abc import Container

_FUNCTIONS = {
    "maximum": """
    (a, b):
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)
    """,
    "minimum": """
    (a, b):
    return tl.minimum(a, b, propagate_nan=tl.PropagateNan.ALL)
    """,
    "tanh": """
    (x):
    # Near zero the difference below cancels, and the series is exact to float32.
    series = x * (1 + x * x * (-1 / 3 + x * x * (2 / 15 - x * x * (17 / 315))))
    return tl.where(tl.abs(x) < 0.2, series, 1 - 2 / (1 + tl.exp(2 * x)))
    """,
    "round_to_tf32": """
    (x):
    bits = (x.to(tl.int32, bitcast=True) + 0x1000) & -0x2000
    return tl.where(x == x, bits.to(tl.float32, bitcast=True), x)  # the carry could undo a NaN
    """,
    "unweave": """
    (tile, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    # Columns 0, 8, 16..., then 1, 9, 17..., and so on. It only renames a thread's registers.
    even, odd = tl.split(tl.reshape(tile, (ROWS, COLUMNS // 8, 2, 2, 2)))
    c04, c26 = tl.split(even)
    c15, c37 = tl.split(odd)
    c0, c4 = tl.split(c04)
    c1, c5 = tl.split(c15)
    c2, c6 = tl.split(c26)
    c3, c7 = tl.split(c37)
    return c0, c1, c2, c3, c4, c5, c6, c7
    """,
    "weave": """
    (c0, c1, c2, c3, c4, c5, c6, c7, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    even = tl.join(tl.join(c0, c4), tl.join(c2, c6))
    odd = tl.join(tl.join(c1, c5), tl.join(c3, c7))
    return tl.reshape(tl.join(even, odd), (ROWS, COLUMNS))
    """,
}


def definitions(called: Container[str]) -> list[str]:
    found = ((name, rest) for name, rest in _FUNCTIONS.items() if name in called)
    return [f"@triton.jit\ndef {name}{rest.strip()}" for name, rest in found]
