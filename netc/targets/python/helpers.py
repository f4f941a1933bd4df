"""Copies into generated source the definitions of runtime.py that it uses, and no others."""

from __future__ import annotations

import ast
import re
from functools import cache
from pathlib import Path

_CALLED = re.compile(r"(?<![\w.])(\w+)\(")


@cache
def _definitions() -> dict[str, str]:
    text = Path(__file__).with_name("runtime.py").read_text(encoding="utf-8")
    lines = [line.partition("  # type: ignore")[0] for line in text.splitlines()]
    return {
        item.name: "\n".join(lines[item.lineno - 1 : item.end_lineno])
        for item in ast.parse(text).body
        if isinstance(item, ast.FunctionDef | ast.ClassDef)
    }


def reserved() -> tuple[str, ...]:
    """The global names that spelled expressions rely on, which no variable may hide."""
    return ("torch", "nn", "F", *_definitions())


def needed_by(text: str) -> list[str]:
    """The source of each helper that `text` calls. They use `torch`, `nn` and `F`, and no more."""
    wanted = set(_CALLED.findall(text))
    for name, definition in reversed(_definitions().items()):  # each calls only earlier ones
        if name in wanted:
            wanted.update(_CALLED.findall(definition))
    return [definition for name, definition in _definitions().items() if name in wanted]
