"""A protobuf message that remembers where each field stood and whether it was given at all."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from netc.formats.proto.schema import MessageType
from netc.support.diagnostics import Diagnostic
from netc.support.source import Span


class Fault(NamedTuple):
    field: str
    diagnostic: Diagnostic


class Message:
    """Fields read as attributes and are set by subscript. One that is absent gives its default.

    An enum's value is its name. Repeated floats from a binary file are an array that views it.
    A reader keeps what it could not make sense of in `faults` and raises nothing, since a layer
    that is never lowered may hold anything.
    """

    __slots__ = ("faults", "given", "schema", "spans", "whole")

    def __init__(self, schema: MessageType, whole: Span | None = None) -> None:
        self.schema = schema
        self.whole = whole
        self.given: dict[str, Any] = {}
        self.spans: dict[str, list[Span]] = {}
        self.faults: list[Fault] = []

    def __getitem__(self, name: str) -> Any:
        if name in self.given:
            return self.given[name]
        field = self.schema.fields[name]
        if field.repeated:
            return []
        return Message(field.message, self.whole) if field.message else field.default

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name not in self.schema.fields:
            raise AttributeError(name)
        return self[name]

    def __setitem__(self, name: str, value: Any) -> None:
        """Sets a field. None removes it, and a dict stands for a message."""
        field = self.schema.fields[name]
        if field.message and value is not None:
            items = [
                field.message(**v) if isinstance(v, dict) else v
                for v in (value if field.repeated else [value])
            ]
            value = items if field.repeated else items[0]
        if value is None or (field.repeated and not len(value)):
            self.given.pop(name, None)
        else:
            self.given[name] = value

    def has(self, name: str) -> bool:
        return name in self.given

    def get(self, name: str) -> Any:
        """The field where it was given, and None where it was not."""
        return self.given.get(name)

    def span(self, name: str = "", index: int = 0) -> Span | None:
        """Where a field's value stands, or else the message itself."""
        spans = self.spans.get(name, ())
        return spans[index] if index < len(spans) else self.whole

    def adopt(self, name: str, other: Message, other_name: str = "") -> None:
        """Takes over a field of another message, with its position."""
        other_name = other_name or name
        if other.has(other_name):
            value = other[other_name]
            mine, theirs = self.schema.fields[name], other.schema.fields[other_name]
            widened = mine.repeated and not theirs.repeated
            self.given[name] = [value] if widened else value
            self.spans[name] = other.spans.get(other_name, [])

    def faults_within(self, *names: str) -> Iterator[Fault]:
        """The faults of the messages in these fields, to any depth."""
        for name in names:
            if name in self.given and (field := self.schema.fields[name]).message:
                for inner in self.given[name] if field.repeated else [self.given[name]]:
                    yield from inner.all_faults()

    def all_faults(self) -> Iterator[Fault]:
        yield from self.faults
        yield from self.faults_within(*self.given)

    def __repr__(self) -> str:
        return f"{self.schema.name}({', '.join(f'{k}={v!r}' for k, v in self.given.items())})"
