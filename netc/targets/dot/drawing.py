"""Boxes and arrows. Every name is a label and never an identifier, so none can be read as DOT."""

from __future__ import annotations

import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path

from netc.support.diagnostics import error, printable
from netc.support.files import Files

_PICTURES = (".svg", ".png", ".pdf")
_LONGEST = 60  # characters in a line of a label

_STYLE = (
    'graph [fontname="Helvetica", labelloc=t, ranksep=0.2, nodesep=0.3]',
    'node [fontname="Helvetica", fontsize=11, shape=box, style="filled,rounded", color="#555555"]',
    'edge [fontname="Helvetica", fontsize=9, arrowsize=0.6, color="#777777", fontcolor="#444444"]',
)


class Colour(StrEnum):
    BOUNDARY = "#ffffff"
    PRODUCT = "#a6cee3"
    ELEMENTWISE = "#b2df8a"
    POOLING = "#fdbf6f"
    NORMALISATION = "#cab2d6"
    MOVEMENT = "#e5e5e5"
    OTHER = "#ffffb3"
    UNSUPPORTED = "#fb9a99"


class Drawing:
    def __init__(self, title: str) -> None:
        self._lines = [*_STYLE, f"label={_label([title])}"]
        self._arrows: list[str] = []  # last, since one inside a frame would pull its ends in
        self._indent = ""
        self._boxes = 0

    def box(self, lines: Iterable[str], colour: Colour) -> int:
        self._boxes += 1
        shape = ", shape=ellipse" * (colour is Colour.BOUNDARY)
        self._add(f'n{self._boxes} [label={_label(lines)}, fillcolor="{colour}"{shape}]')
        return self._boxes

    def arrow(self, start: int, end: int, lines: Iterable[str]) -> None:
        label = _label(f" {line}" for line in lines if line)
        self._arrows.append(f"n{start} -> n{end} [label={label}]")

    @contextmanager
    def frame(self, title: str) -> Iterator[None]:
        """Around the boxes that the block adds."""
        self._add(f"subgraph cluster_{self._boxes + 1} {{")
        self._indent = "  "
        self._add(f'graph [label={_label([title])}, labeljust=l, fontsize=9, style="dashed"]')
        yield
        self._indent = ""
        self._add("}")

    def files(self, path: Path) -> Files:
        body = "".join(f"  {line}\n" for line in self._lines + self._arrows)
        text = f"digraph net {{\n{body}}}\n".encode()
        suffix = path.suffix.lower()
        return {path: [_render(text, suffix) if suffix in _PICTURES else text]}

    def _add(self, line: str) -> None:
        self._lines.append(self._indent + line)


def _label(lines: Iterable[str]) -> str:
    return '"' + "\\n".join(_escaped(line) for line in lines if line) + '"'


def _escaped(line: str) -> str:
    """Graphviz expands `\\N` and `&lt;` even inside quotes."""
    text = printable(line if len(line) <= _LONGEST else f"{line[: _LONGEST - 3]}...")
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")


def _render(text: bytes, suffix: str) -> bytes:
    try:
        done = subprocess.run(["dot", f"-T{suffix[1:]}"], input=text, capture_output=True)
    except FileNotFoundError:
        message = f"a `{suffix}` needs Graphviz's `dot`, which is not on the PATH"
        raise error("missing-extra", message, help="install Graphviz, or write a `.dot`") from None
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise error("cannot-write", f"Graphviz failed: {reason or f'status {done.returncode}'}")
    return done.stdout
