"""The syntax tree. `start` and `end` are offsets into the source text."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Scalar(NamedTuple):
    """A name, a number with its sign, or a string's contents with the escapes left in."""

    kind: Literal["name", "number", "string"]
    text: str
    start: int
    end: int


class Block(NamedTuple):
    fields: list[Field]
    start: int
    end: int


class List(NamedTuple):
    elements: list[Scalar | Block]
    start: int
    end: int


class Field(NamedTuple):
    """A name and its value. The offsets are those of the name."""

    name: str
    value: Scalar | Block | List
    start: int
    end: int
