"""Runs the Lark grammar, building the tree inline: that is over twice as fast as a parse tree."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedToken
from lark.common import LexerConf
from lark.lexer import Lexer

from netc.grammar.faults import STRAY, explain, remainder
from netc.grammar.syntax import Block, Field, List, Scalar
from netc.support import limits
from netc.support.diagnostics import Diagnostic, NetcError, error
from netc.support.source import Source, Span

_DEPTH = {"LBRACE": 1, "LANGLE": 1, "RBRACE": -1, "RANGLE": -1}
_MOST_FAULTS = 10


def parse(source: Source) -> Block:
    """The whole file as one block. Raises `NetcError` with the first fault of each outer block."""
    faults: list[Diagnostic] = []
    text: str | None = source.text
    while text is not None and len(faults) < _MOST_FAULTS:
        try:
            fields: Any = _parser().parse(text)
        except _TooDeepError as fault:
            message = f"blocks are nested deeper than the limit of {limits.NESTING}"
            raise error("limit", message, Span(source, fault.offset, fault.offset + 1)) from None
        except UnexpectedToken as fault:
            faults += explain(fault, source, text).diagnostics
            text = remainder(fault, text)
        else:
            if faults:
                break
            return Block(fields, 0, 0)
    raise NetcError(*faults)


@cache
def _parser() -> Lark:
    grammar = Path(__file__).with_name("prototxt.lark").read_text("utf-8")
    return Lark(grammar, parser="lalr", lexer=_Scanner, transformer=_Builder())


class _TooDeepError(Exception):
    def __init__(self, offset: int) -> None:
        self.offset = offset


class _Scanner(Lexer):
    """The grammar's terminals as one expression. Lark's own lexer is busy counting lines."""

    def __init__(self, conf: LexerConf) -> None:
        widest_first = sorted(conf.terminals, key=lambda terminal: -terminal.pattern.max_width)
        patterns = {terminal.name: terminal.pattern.to_regexp() for terminal in widest_first}
        space = patterns.pop("SPACE")
        tokens = "|".join(f"(?P<{name}>{pattern})" for name, pattern in patterns.items())
        self._token = re.compile(rf"(?:{space})?(?:{tokens}|(?P<{STRAY}>.)|(?P<END>\Z))")

    def lex(self, text: str) -> Iterator[Token]:  # type: ignore[override]
        depth = 0
        for found in self._token.finditer(text):
            if (kind := found.lastgroup or STRAY) == "END":
                return
            if (depth := depth + _DEPTH.get(kind, 0)) > limits.NESTING:
                raise _TooDeepError(found.start(kind))
            yield Token(kind, found[kind], found.start(kind), None, None, None, None, found.end())


class _Builder(Transformer[Token, list[Field]]):
    def start(self, fields: list[Field]) -> list[Field]:
        return fields

    def field(self, parts: list[Any]) -> Field:
        name, value = parts
        return Field(name.value, _value(value), name.start_pos, name.end_pos)

    def extension(self, parts: list[Token]) -> Token:
        return Token("NAME", "".join(parts), parts[0].start_pos, end_pos=parts[-1].end_pos)

    def block(self, parts: list[Any]) -> Block:
        return Block(parts[1:-1], parts[0].start_pos, parts[-1].end_pos)

    def negative(self, parts: list[Any]) -> Scalar:
        minus, operand = parts
        return _scalar(operand)._replace(text=f"-{operand}", start=minus.start_pos)

    def strings(self, parts: list[Any]) -> Scalar:
        # An escaped line break stands for nothing, and ends an escape such as `\1` at the join.
        text = "\\\n".join(part[1:-1] for part in parts)
        return Scalar("string", text, parts[0].start_pos, parts[-1].end_pos)

    def list(self, parts: Any) -> List:
        return List([*map(_value, parts[1:-1])], parts[0].start_pos, parts[-1].end_pos)


def _value(item: Any) -> Any:
    return _scalar(item) if isinstance(item, Token) else item


def _scalar(token: Any) -> Scalar:
    is_name = token.type == "NAME"
    return Scalar("name" if is_name else "number", token.value, token.start_pos, token.end_pos)
