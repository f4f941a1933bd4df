"""Dimensions: whole numbers, or expressions over the symbols of a graph.

An expression is a polynomial in symbols and floored quotients, kept in one canonical form so that
equal sizes usually compare equal: a 3x3 convolution and then a 2x2 pooling of `H` is `(H - 1) // 2`
whichever branch computed it. Arithmetic that cancels every symbol gives a plain `int`.
"""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias, TypeVar, overload

T = TypeVar("T")
_ARITHMETIC = {"Add": operator.add, "Mul": operator.mul, "Div": operator.floordiv}


class Quotient(NamedTuple):
    dividend: Dim
    divisor: Dim


_Product: TypeAlias = tuple["str | Quotient", ...]


class Expr:
    """A size that is known only at run time. Build one from `symbol` and arithmetic."""

    __slots__ = ("terms",)

    def __init__(self, terms: tuple[tuple[_Product, int], ...]) -> None:
        self.terms = terms

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(self.terms)

    def __add__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Expr):
            return NotImplemented
        return _polynomial([*self.terms, *_terms(other)])

    def __mul__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Expr):
            return NotImplemented
        return _polynomial((a + b, m * n) for a, m in self.terms for b, n in _terms(other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, divisor: Dim) -> Dim:
        if isinstance(divisor, Expr):
            return _cancel(self, divisor)
        whole = _polynomial((product, n // divisor) for product, n in self.terms)
        return whole + _floor(self - whole * divisor, divisor)

    def __rfloordiv__(self, dividend: int) -> Dim:
        return _atom(Quotient(dividend, self))

    @property
    def name(self) -> str | None:
        """The symbol's name, where the expression is one symbol and nothing else."""
        match self.terms:
            case (((str(name),), 1),):
                return name
        return None

    @property
    def is_increasing(self) -> bool:
        """Whether its form shows that it never falls as a symbol grows."""

        def grows(atom: str | Quotient) -> bool:
            if isinstance(atom, str):
                return True
            dividend, divisor = atom
            return (
                isinstance(divisor, int) and isinstance(dividend, Expr) and dividend.is_increasing
            )

        return all(n > 0 and all(map(grows, product)) for product, n in self.terms if product)

    def fold(self, leaf: Callable[[str], Any], apply: Callable[[str, Any, Any], Any]) -> Any:
        """Computes the expression from numbers and what `leaf` makes of each symbol.

        `apply(operation, a, b)` does an `Add`, a `Mul` or a `Div`, which floors.
        """

        def factor(atom: str | Quotient) -> Any:
            if isinstance(atom, str):
                return leaf(atom)
            a, b = (dim if isinstance(dim, int) else dim.fold(leaf, apply) for dim in atom)
            return apply("Div", a, b)

        def term(product: _Product, n: int) -> Any:
            factors = [*map(factor, product), *([n] if n != 1 or not product else [])]
            return reduce(partial(apply, "Mul"), factors)

        return reduce(partial(apply, "Add"), [term(product, n) for product, n in self.terms])

    def format(self, spell: Callable[[str], str] = str) -> str:
        """The expression as Python, with each symbol written as `spell` says."""

        def operand(dim: Dim) -> str:
            if isinstance(dim, int):
                return str(dim)
            return dim.format(spell) if dim.name else f"({dim.format(spell)})"

        def factor(atom: str | Quotient, alone: bool) -> str:
            if isinstance(atom, str):
                return spell(atom)
            text = f"{operand(atom.dividend)} // {operand(atom.divisor)}"
            return text if alone else f"({text})"

        text = ""
        for product, n in self.terms:
            factors = [factor(atom, alone=len(product) == 1 and n == 1) for atom in product]
            if abs(n) != 1 or not product:
                factors.insert(0, str(abs(n)))
            text += f" {'-' if n < 0 else '+'} {' * '.join(factors)}"
        return text[3:] if text.startswith(" +") else f"-{text[3:]}"

    def __repr__(self) -> str:
        return self.format()


Dim: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Dim, ...]


def symbol(name: str) -> Expr:
    return _atom(name)


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


@overload
def ceil_div(dividend: int, divisor: int) -> int: ...
@overload
def ceil_div(dividend: Dim, divisor: int) -> Dim: ...
def ceil_div(dividend: Dim, divisor: int) -> Dim:
    return (dividend + divisor - 1) // divisor


class Assumption(NamedTuple):
    left: Dim
    right: Dim
    is_equality: bool  # or else `left` is at least `right`


_ASSUMED: ContextVar[list[Assumption] | None] = ContextVar("assumed", default=None)


@contextmanager
def assumptions(found: list[Assumption]) -> Iterator[None]:
    """Adds to `found` what `differ` and `falls_short` leave to run time within the block."""
    outer = _ASSUMED.set(found)
    try:
        yield
    finally:
        _ASSUMED.reset(outer)


def differ(a: Dim, b: Dim) -> bool:
    """Whether two sizes that must be equal are unequal whatever their symbols turn out to be."""
    return _known_gap(Assumption(a, b, is_equality=True)) != 0


def falls_short(size: Dim, least: Dim) -> bool:
    """Whether a size is less than it must be, whatever the symbols turn out to be."""
    return _known_gap(Assumption(size, least, is_equality=False)) < 0


def _known_gap(assumption: Assumption) -> int:
    if isinstance(gap := assumption.left - assumption.right, int):
        return gap
    if (found := _ASSUMED.get()) is not None:
        found.append(assumption)
    return 0


def symbols(item: object) -> set[str]:
    """The symbols in a dimension, or in tuples of them to any depth."""
    if isinstance(item, Expr):
        atoms = [atom for product, _ in item.terms for atom in product]
        return {atom for atom in atoms if isinstance(atom, str)} | symbols(tuple(atoms))
    return set().union(*map(symbols, item)) if isinstance(item, tuple) else set()


def substitute(item: T, sizes: Mapping[str, int]) -> T:
    """`item` with the known symbols put in, for a dimension or tuples of them to any depth."""
    result: Any = item
    if isinstance(item, Expr):
        result = item.fold(
            lambda name: sizes.get(name, symbol(name)), lambda how, a, b: _ARITHMETIC[how](a, b)
        )
    elif type(item) is tuple:
        result = tuple(substitute(part, sizes) for part in result)
    return result  # type: ignore[no-any-return]


def _atom(atom: str | Quotient) -> Expr:
    return Expr((((atom,), 1),))


def _terms(dim: Dim) -> tuple[tuple[_Product, int], ...]:
    return dim.terms if isinstance(dim, Expr) else (((), dim),)


def _polynomial(terms: Iterable[tuple[_Product, int]]) -> Dim:
    sums: dict[_Product, int] = {}
    for product, n in terms:
        key = tuple(sorted(product, key=repr))
        sums[key] = sums.get(key, 0) + n
    if not any(n for product, n in sums.items() if product):
        return sums.get((), 0)
    kept = (term for term in sums.items() if term[1])
    return Expr(tuple(sorted(kept, key=lambda term: (-len(term[0]), repr(term[0])))))


def _floor(rest: Dim, divisor: int) -> Dim:
    """`rest // divisor`, where every coefficient of `rest` lies in [0, divisor)."""
    if isinstance(rest, int):
        return 0
    if (common := math.gcd(divisor, *(n for product, n in rest.terms if product))) > 1:
        return rest // common // (divisor // common)
    for product, n in rest.terms:
        match product, n:
            case (Quotient(inner, int(first)) as quotient,), 1:
                # (a // m + b) // n = (a + m * b) // (m * n), so a chain of strides stays flat.
                return (inner + (rest - _atom(quotient)) * first) // (first * divisor)
    return _atom(Quotient(rest, divisor))


def _cancel(dividend: Expr, divisor: Expr) -> Dim:
    """Divides by the leading term. With a remainder, the quotient is left to run time."""
    leading, coefficient = divisor.terms[0]
    quotient: Dim = 0
    rest: Dim = dividend
    for _ in range(len(dividend.terms) + 1):
        if rest == 0:
            return quotient
        product, n = _terms(rest)[0]
        if n % coefficient or Counter(leading) - Counter(product):
            break
        left = tuple((Counter(product) - Counter(leading)).elements())
        step = _polynomial([(left, n // coefficient)])
        quotient, rest = quotient + step, rest - step * divisor
    return _atom(Quotient(dividend, divisor))
