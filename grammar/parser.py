"""Runs the Lark grammar, building the tree inline: that is over twice as fast as a parse tree."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput
from lark.lark import PostLex

from netc import limits
from netc.diagnostics import error
from netc.grammar.faults import explain
from netc.grammar.syntax import Block, Field, List, Scalar
from netc.source import Source, Span


def parse(source: Source) -> Block:
    """The whole file as one block. Raises `NetcError` at the first fault of syntax."""
    try:
        fields: Any = _parser().parse(source.text)
    except _TooDeepError as fault:
        message = f"blocks are nested deeper than the limit of {limits.NESTING}"
        raise error("limit", message, Span(source, fault.offset, fault.offset + 1)) from None
    except UnexpectedInput as fault:
        raise explain(fault, source) from None
    return Block(fields, 0, 0)


@cache
def _parser() -> Lark:
    grammar = Path(__file__).with_name("prototxt.lark").read_text("utf-8")
    return Lark(grammar, parser="lalr", lexer="basic", transformer=_Builder(), postlex=_Depth())


class _TooDeepError(Exception):
    def __init__(self, offset: int) -> None:
        self.offset = offset


class _Depth(PostLex):
    """Stops at the first block that is too deep, without reading the rest of the file."""

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        steps, depth = {"LBRACE": 1, "LANGLE": 1, "RBRACE": -1, "RANGLE": -1}, 0
        for token in stream:
            depth += steps.get(token.type, 0)
            if depth > limits.NESTING:
                raise _TooDeepError(token.start_pos or 0)
            yield token


class _Builder(Transformer[Token, list[Field]]):
    def start(self, fields: list[Field]) -> list[Field]:
        return fields

    def field(self, parts: list[Any]) -> Field:
        name, value = parts
        return Field(name.value, _value(value), name.start_pos, name.end_pos)

    def extension(self, names: list[Token]) -> Token:
        return Token("NAME", f"[{'.'.join(names)}]", names[0].start_pos, end_pos=names[-1].end_pos)

    def block(self, parts: list[Any]) -> Block:
        return Block(parts[1:-1], parts[0].start_pos, parts[-1].end_pos)

    def negative(self, parts: list[Any]) -> Scalar:
        return _value(parts[1])._replace(text=f"-{parts[1]}", start=parts[0].start_pos)  # type: ignore[no-any-return]

    def strings(self, parts: list[Any]) -> Scalar:
        # An escaped line break stands for nothing, and ends an escape such as `\1` at the join.
        text = "\\\n".join(part[1:-1] for part in parts)
        return Scalar("string", text, parts[0].start_pos, parts[-1].end_pos)

    def list(self, parts: Any) -> List:
        return List([*map(_value, parts[1:-1])], parts[0].start_pos, parts[-1].end_pos)


def _value(item: Any) -> Any:
    if isinstance(item, Token):
        return Scalar(
            "name" if item.type == "NAME" else "number", item.value, item.start_pos, item.end_pos
        )  # type: ignore[arg-type]
    return item
