"""What a target reports of its speed, for `netc bench`."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

_WARM_UP = 2  # calls, which compile, search and allocate


class Part(NamedTuple):
    name: str
    operation: str
    seconds: float


class Timing(NamedTuple):
    """All times are medians."""

    runtime: str
    seconds: float
    parts: list[Part]


def median(call: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(_WARM_UP + rounds):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[_WARM_UP:])
