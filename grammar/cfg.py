"""Parses Darknet's cfg into sections of keys and values, with their source spans."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, Token, UnexpectedInput

from netc.grammar.faults import PASTING_CAUSES
from netc.support.diagnostics import NetcError, error
from netc.support.source import Source, Span

_CAUSES = (
    *PASTING_CAUSES,
    (r"^\[[^\]]*$", "syntax", "this section's name has no closing `]`"),
    (r"^\[.*", "syntax", "a section's name stands alone on its line, as `[convolutional]`"),
    (r"^[-\d][-\d., \t]*$", "syntax", "a list cannot go on in a second line"),
    (r"^[^=]+$", "syntax", "expected `key=value`, `[section]` or a comment that starts with `#`"),
    (r"^=.*", "syntax", "this value has no key"),
)


class Option(NamedTuple):
    """A line `key=value` and its span. The key and the value have no blanks."""

    key: str
    value: str
    span: Span


class Section(NamedTuple):
    """A section, with the span of its `[name]`."""

    name: str
    span: Span
    options: list[Option]


def parse_cfg(source: Source) -> list[Section]:
    """Parses a cfg. Raises `NetcError` at the first line that is no section, option or comment."""
    try:
        tree: Any = _parser().parse(source.text + "\n")
    except UnexpectedInput as fault:
        raise _explain(source, fault.pos_in_stream or 0) from None
    return [
        Section(
            _bare(header[1:-1]),
            Span(source, header.start_pos, header.end_pos),
            [_option(source, *option.children) for option in options],
        )
        for header, *options in (section.children for section in tree.children)
    ]


@cache
def _parser() -> Lark:
    return Lark(Path(__file__).with_name("cfg.lark").read_text("utf-8"), parser="lalr")


def _option(source: Source, key: Token, value: Token | None = None) -> Option:
    last = value or key
    end = (last.start_pos or 0) + len(last.rstrip(" \t"))
    return Option(_bare(key), _bare(value or ""), Span(source, key.start_pos or 0, end))


def _bare(text: str) -> str:
    return text.replace(" ", "").replace("\t", "")


def _explain(source: Source, offset: int) -> NetcError:
    """The error for the line that holds `offset`."""
    number, column = source.position(offset)
    indented = source.lines[number - 1].rstrip(" \t\r")
    line = indented.lstrip(" \t")
    start = offset - column + 1 + len(indented) - len(line)
    for pattern, code, message in _CAUSES:
        if found := re.search(pattern, line):
            return error(code, message, Span(source, start + found.start(), start + found.end()))
    is_early = not re.search(r"(?m)^[ \t]*\[", source.text[:start])
    message = "a cfg starts with `[net]`" if is_early else "a key is made of ASCII letters"
    return error("syntax", message, Span(source, start, start + len(line)))
