"""Columns of text."""

from __future__ import annotations

from collections.abc import Container, Sequence

from netc.support.diagnostics import printable

_WIDEST = 48  # one long cell sticks out, and does not push every row apart


def format_table(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> str:
    """Aligns the cells in columns: to the left, or to the right for the indices in `right`."""
    cells = [[*map(printable, row)] for row in rows]
    widths = [
        max((len(cell) for cell in column if len(cell) <= _WIDEST), default=0)
        for column in zip(*cells, strict=True)
    ]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if i in right else cell.ljust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )


def format_bytes(count: int) -> str:
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return f"{count} B"


def format_count(count: int) -> str:
    for unit, size in (("T", 10**12), ("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= size:
            return f"{count / size:,.2f} {unit}"
    return str(count)
