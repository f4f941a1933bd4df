"""Unique names for whatever a target has to name."""

from __future__ import annotations

from collections.abc import Iterable


class Namer:
    """Hands out each name once. A repeat gets a number: `conv`, `conv_2`, `conv_3`."""

    def __init__(self, reserved: Iterable[str] = (), separator: str = "_") -> None:
        self._repeats = dict.fromkeys(reserved, 1)
        self._separator = separator

    def __call__(self, wanted: str) -> str:
        name = wanted
        while name in self._repeats:
            self._repeats[wanted] += 1
            name = f"{wanted}{self._separator}{self._repeats[wanted]}"
        self._repeats[name] = 1
        return name
