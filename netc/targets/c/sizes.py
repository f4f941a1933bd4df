"""Symbolic sizes as C expressions."""

from __future__ import annotations

from netc.ir import Dim, Expr
from netc.targets.c import text


class Sizes:
    """Each quotient becomes a function, since the same few recur in all the sizes of a net."""

    def __init__(self) -> None:
        self._quotients: dict[str, str] = {}  # the name of each, by its expression

    def __call__(self, dim: Dim, *, saturating: bool = False) -> str:
        """An operand that computes `dim`. It has to saturate until its memory is reserved."""
        if not isinstance(dim, Expr):
            return str(dim)

        def operation(kind: str, a: object, b: object) -> str:
            if kind == "Div":
                name = f"quotient_{len(self._quotients) + 1}"
                return f"{self._quotients.setdefault(f'floor_div({a}, {b})', name)}(net)"
            if kind == "Mul":
                return f"times({a}, {b})" if saturating else f"({a} * {b})"
            return f"({a} + {b})"

        return str(dim.fold(lambda symbol: f"net->symbols[{field(symbol)}]", operation))

    def definitions(self) -> list[str]:
        return [
            text.function(f"HELPER Int {name}(const Net *net)", [text.wrapped(f"return {value};")])
            for value, name in self._quotients.items()
        ]


def field(symbol: str) -> str:
    """The name of a symbol's index in `net->symbols`. Its ending is that of no macro."""
    return f"{symbol if symbol.isascii() else 'x' + symbol.encode().hex()}_size"
