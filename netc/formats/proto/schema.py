"""Schema tables. An entry starts at the margin, and its fields are separated by commas:

    Pooling: pool=1 MAX=0|AVE=1 MAX, kernel_size=2 uint32, order uint32*

A field is `name=number type default`. The type is a scalar type, an entry, `any` for a field that
is accepted and never read, or the values of an enum. `*` marks a repeated field and `**` a packed
one. A field with no number exists only in text, and one that forks number differently has several:
`upsample_param=137|147`. An enum that ends in `|...` takes any other word too.
`#` starts a comment.
"""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from netc.formats.proto.message import Message

INTEGERS = {
    "int32": range(-(2**31), 2**31),
    "uint32": range(2**32),
    "int64": range(-(2**63), 2**63),
    "uint64": range(2**64),
}
FLOATS: dict[str, np.dtype[Any]] = {"float": np.dtype("<f4"), "double": np.dtype("<f8")}
_ZEROS: dict[str, Any] = {
    **dict.fromkeys(INTEGERS, 0),
    **dict.fromkeys(FLOATS, 0.0),
    "bool": False,
    "string": "",
    "bytes": b"",
    "any": None,
}


class Field(NamedTuple):
    name: str
    numbers: tuple[int, ...]
    type: str  # a scalar type, "enum" or "message"
    default: Any = None
    repeated: bool = False
    packed: bool = False
    enum: dict[str, int] = {}  # noqa: RUF012
    message: MessageType | None = None
    is_open: bool = False


@dataclass(eq=False)
class MessageType:
    """The type of a message. Calling it builds one: `schema["BlobShape"](dim=[1, 3])`."""

    name: str
    schema: Schema = field(repr=False)
    table: str = field(repr=False)

    @cached_property
    def fields(self) -> dict[str, Field]:
        parsed = (self._field(*text.split()) for text in self.table.split(",") if text.strip())
        return {field.name: field for field in parsed}

    @cached_property
    def numbered(self) -> dict[int, list[Field]]:
        numbered = defaultdict(list)
        for each in self.fields.values():
            for number in each.numbers:
                numbered[number].append(each)
        return dict(numbered)

    def __call__(self, **values: Any) -> Message:
        from netc.formats.proto.message import Message

        message = Message(self)
        for name, value in values.items():
            message[name] = value
        return message

    def check(self) -> None:
        """Raises `ValueError` for a slip in the table, which is otherwise read on first use."""
        for text in filter(str.strip, self.table.split(",")):
            try:
                self._field(*text.split())
            except (KeyError, TypeError, ValueError):
                raise ValueError(f"`{text.strip()}` is not `name type default`") from None

    def _field(self, head: str, spelling: str, default: str | None = None) -> Field:
        name, _, numbers = head.partition("=")
        type = spelling.rstrip("*")
        stars = len(spelling) - len(type)
        tags = tuple(int(number) for number in numbers.split("|") if number)
        made = Field(name, tags, type, repeated=stars > 0, packed=stars > 1)
        if type in _ZEROS:
            return made._replace(default=_default(type, default))
        if "|" not in type:
            return made._replace(type="message", message=self.schema[type])
        values = (value.partition("=") for value in type.removesuffix("|...").split("|"))
        enum = {word: int(number or i) for i, (word, _, number) in enumerate(values)}
        default = default or next(iter(enum))
        return made._replace(type="enum", enum=enum, default=default, is_open=type.endswith("..."))


class Schema(dict[str, MessageType]):
    @classmethod
    def beside(cls, module_file: str, *names: str) -> Schema:
        schema = cls()
        for name in names:
            schema.extend(Path(module_file).with_name(name).read_text("utf-8"))
        return schema

    def extend(self, table: str) -> None:
        """Adds entries. One that exists already gains the fields."""
        bare = re.sub(r"#.*|(?<=\|)\s+", "", table)
        _, *parts = re.split(r"^(\w+):", bare, flags=re.MULTILINE)
        for name, fields in zip(parts[::2], parts[1::2], strict=True):
            entry = self.setdefault(name, MessageType(name, self, ""))
            entry.table += f",{fields}"
            for stale in ("fields", "numbered"):
                vars(entry).pop(stale, None)


def _default(type: str, text: str | None) -> Any:
    if text is None:
        return _ZEROS[type]
    if type in FLOATS:
        return float(FLOATS[type].type(text))
    return int(text) if type in INTEGERS else text == "true" if type == "bool" else text
