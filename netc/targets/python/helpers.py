"""Copies into generated source the definitions of runtime.py that it uses, and no others."""

from __future__ import annotations

import ast
from functools import cache
from pathlib import Path
from typing import NamedTuple

from netc.targets.python.source import call


class _Definition(NamedTuple):
    source: str
    reads: frozenset[str]


@cache
def _definitions() -> dict[str, _Definition]:
    text = Path(__file__).with_name("runtime.py").read_text(encoding="utf-8")
    lines = [line.partition("  # type: ignore")[0] for line in text.splitlines()]
    return {
        item.name: _Definition(
            "\n".join(lines[_first_line(item) - 1 : item.end_lineno]),
            frozenset(part.id for part in ast.walk(item) if isinstance(part, ast.Name)),
        )
        for item in ast.parse(text).body
        if isinstance(item, ast.FunctionDef | ast.ClassDef)
    }


def _first_line(item: ast.FunctionDef | ast.ClassDef) -> int:
    return item.decorator_list[0].lineno if item.decorator_list else item.lineno


def reserved() -> tuple[str, ...]:
    """The global names that spelled expressions rely on, which no variable may hide."""
    return ("torch", "nn", "F", *_definitions())


class Uses:
    """The imports and helpers that generated code relies on, recorded as its calls are written."""

    def __init__(self) -> None:
        self._names: set[str] = set()

    def call(self, function: str, *arguments: str, **settings: object) -> str:
        """As `source.call`, for a helper or a member of `torch`, `nn` or `F`."""
        self._add(function.partition(".")[0])
        return call(function, *arguments, **settings)

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def helpers(self) -> list[str]:
        """The source of each helper that is called, by the code or by another helper."""
        return [found.source for name, found in _definitions().items() if name in self]

    def _add(self, name: str) -> None:
        if name not in self:
            self._names.add(name)
            for other in _definitions()[name].reads if name in _definitions() else ():
                self._add(other)
