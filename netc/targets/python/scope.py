"""What an expression needs to know of the code around it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from netc.ir import Dim, DType, Value
from netc.targets.python.helpers import Uses
from netc.targets.python.source import Code, dimension, literal, sequence


class Scope(NamedTuple):
    """How the code around an expression names things. Each is asked only for what is used."""

    uses: Uses
    tensor: Callable[[Value], str]  # a name, a call, or `Code` that says how tightly it binds
    symbol: Callable[[str], str] = str
    device: Callable[[], str] = lambda: "device"

    def call(self, function: str, *arguments: Value | str, **settings: object) -> str:
        sources = [self.tensor(x) if isinstance(x, Value) else x for x in arguments]
        return self.uses.call(function, *sources, **settings)

    def dim(self, dim: Dim) -> Code:
        return dimension(dim, self.symbol)

    def dims(self, dims: Iterable[Dim]) -> Code:
        return sequence(map(self.dim, dims))

    def number(self, value: Value) -> str:
        """A scalar constant as a Python number, and anything else as its tensor."""
        return literal(item(value)) if is_number(value) else self.tensor(value)

    def pair(self, a: Value, b: Value) -> tuple[str, str]:
        """The source of two operands, of which at least one is a tensor and no Python number."""
        return self.tensor(a) if is_number(b) else self.number(a), self.number(b)


def is_number(value: Value) -> bool:
    return value.is_constant and not value.rank and value.dtype != DType.BOOL


def item(value: Value) -> float:
    return float(value.array) if value.dtype.is_float else int(value.array)
