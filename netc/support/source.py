"""Source text and positions in it."""

from __future__ import annotations

import re
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple


class Source:
    """A file that a diagnostic can point into. A binary file has a name and no text."""

    def __init__(self, name: str, text: str = "") -> None:
        self.name = name
        self.text = text

    @classmethod
    def decode(cls, name: str, data: bytes | memoryview) -> Source:
        # Caffe takes any bytes in a comment, and people's editors wrote GBK and Latin-1 there.
        return cls(name, str(data, "utf-8-sig", "surrogateescape"))

    @cached_property
    def lines(self) -> list[str]:
        return re.split(r"\n|\r(?!\n)", self.text)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.lines[:-1])]

    def position(self, offset: int) -> tuple[int, int]:
        """The line and column of an offset, both counted from 1."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def line_span(self, number: int) -> Span:
        """A line without its indent."""
        number = min(number, len(self.lines))
        start, line = self._line_starts[number - 1], self.lines[number - 1].rstrip()
        return Span(self, start + len(line) - len(line.lstrip()), start + len(line))


class Span(NamedTuple):
    """The characters `start` up to `end` of a source, or the whole file where both are 0."""

    source: Source
    start: int = 0
    end: int = 0

    @property
    def position(self) -> tuple[int, int] | None:
        return self.source.position(self.start) if self.end else None

    def __str__(self) -> str:
        return ":".join(map(str, (self.source.name, *(self.position or ()))))
