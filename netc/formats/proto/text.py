"""Messages from and to protobuf's text format."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from netc.formats.proto.message import Fault, Message
from netc.formats.proto.schema import FLOATS, INTEGERS, Field, MessageType
from netc.grammar import Block, List, Scalar, parse
from netc.grammar import Field as Assignment
from netc.support import limits
from netc.support.diagnostics import Label, NetcError, error, listing, suggest
from netc.support.source import Source, Span

_BOOLEANS = {
    word: word[0] in "tT1" for word in ("true", "True", "t", "1", "false", "False", "f", "0")
}
_INTEGER = re.compile(r"-?(?:(0[xX][0-9a-fA-F]+)|(0[0-7]*)|([1-9][0-9]*))")
_FLOAT = re.compile(r"(-?(?:inf|infinity|nan))|(-?(?!0[0-9x])[0-9.][-+.0-9e]*)f?", re.IGNORECASE)
_ESCAPE = re.compile(
    rb"\\([0-7]{1,3})|\\[xX]([0-9a-fA-F]{1,2})"
    rb"|((?:\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8})+)|\\(.)",
    re.DOTALL,
)
_LETTERS = {b"%c" % k: b"%c" % v for k, v in zip(b"abfnrtv", b"\a\b\f\n\r\t\v", strict=True)}
_LETTERS |= {b"\\": b"\\", b"?": b"?", b"'": b"'", b'"': b'"', b"\n": b""}


def read(schema: MessageType, name: str, data: bytes | memoryview) -> Message:
    """Parses the text of the file `name` as a message. Only a fault of syntax raises."""
    if len(data) > limits.TEXT_BYTES:
        message = f"the text is larger than the limit of {limits.TEXT_BYTES >> 20} MiB"
        raise error("limit", message, Span(Source(name)))
    source = Source.decode(name, data)
    return _bind(schema, parse(source), Span(source))


def write(message: Message) -> str:
    return "".join(f"{line}\n" for line in _lines(message))


def _bind(schema: MessageType, block: Block, whole: Span) -> Message:
    message = Message(schema, whole)
    for assignment in block.fields:
        try:
            _assign(message, assignment, whole.source)
        except NetcError as failure:
            message.faults.append(Fault(assignment.name, *failure.diagnostics))
    return message


def _assign(message: Message, assignment: Assignment, source: Source) -> None:
    name, given = assignment.name, assignment.value
    at = Span(source, assignment.start, assignment.end)
    if (field := message.schema.fields.get(name)) is None:
        text = f"`{message.schema.name}` has no field `{name}`"
        raise error("unknown-field", text, at, help=_field_advice(message.schema, name))
    if not field.repeated and field.type != "any":
        if message.has(name):
            first = [Label(span, "first given here") for span in message.spans[name]]
            raise error("repeated-field", f"`{name}` is given twice", at, related=first)
        if isinstance(given, List):
            raise error("bad-value", f"`{name}` takes one value, not a list", at)
    for element in given.elements if isinstance(given, List) else [given]:
        span = at if isinstance(element, Block) else Span(source, element.start, element.end)
        if field.type == "string" and isinstance(element, Scalar) and element.kind != "string":
            # Keep the word, so that one missing pair of quotes does not break the wiring as well.
            message.faults.append(Fault(name, *_bad_value(field, element, span).diagnostics))
            element = element._replace(kind="string")
        value = _value(field, element, span)
        if field.repeated:
            message.given.setdefault(name, []).append(value)
        else:
            message.given[name] = value
        message.spans.setdefault(name, []).append(span)


def _value(field: Field, element: Scalar | Block, span: Span) -> Any:
    if field.type == "any":
        return element.text if isinstance(element, Scalar) else None
    if isinstance(element, Block):
        if field.message:
            return _bind(field.message, element, span)
        raise error("bad-value", f"`{field.name}` takes {_wanted(field)}, not a block", span)
    if (value := _scalar(field, element)) is None:
        raise _bad_value(field, element, span)
    return value


def _scalar(field: Field, scalar: Scalar) -> Any:
    text = scalar.text
    if scalar.kind == "string":
        if field.type not in ("string", "bytes") or (data := _unescape(text)) is None:
            return None
        return data if field.type == "bytes" else data.decode("utf-8", "backslashreplace")
    if field.type in INTEGERS:
        number = _integer(text)
        return number if number is not None and number in INTEGERS[field.type] else None
    if field.type in FLOATS and (found := _FLOAT.fullmatch(text)):
        with np.errstate(over="ignore"):
            return float(FLOATS[field.type].type(float(found[1] or found[2])))
    if field.type == "enum":
        if text in field.enum or (field.is_open and text.isidentifier()):
            return text
        return next((word for word, n in field.enum.items() if n == _integer(text)), None)
    return _BOOLEANS.get(text) if field.type == "bool" else None


def _integer(text: str) -> int | None:
    found = _INTEGER.fullmatch(text) if len(text) < 32 else None
    return int(text, 16 if found[1] else 8 if found[2] else 10) if found else None


def _unescape(text: str) -> bytes | None:
    def character(escape: re.Match[bytes]) -> bytes:
        octal, hexadecimal, points, letter = escape.groups()
        if points:  # by way of UTF-16, a pair of surrogates becomes one character
            units = points.decode("unicode_escape").encode("utf-16", "surrogatepass")
            return units.decode("utf-16", "surrogatepass").encode("utf-8", "surrogatepass")
        if letter:
            return _LETTERS[letter]
        return bytes([int(octal, 8) % 256 if octal else int(hexadecimal, 16)])

    try:
        return _ESCAPE.sub(character, text.encode("utf-8", "surrogateescape"))
    except (KeyError, UnicodeDecodeError):
        return None


@lru_cache(maxsize=256)
def _field_advice(schema: MessageType, name: str) -> str:
    ignore = f"it may change the numbers; if it does not, pass `--ignore-field {name}`"
    blocks = (field for field in schema.fields.values() if field.message and not field.repeated)
    homes = [block.name for block in blocks if block.message and name in block.message.fields]
    if homes:
        return f"it belongs inside a block; {listing(homes, 4)} would take it"
    return suggest(name, schema.fields) or ignore


def _bad_value(field: Field, scalar: Scalar, span: Span) -> NetcError:
    spelling = span.source.text[span.start : span.end][:40]
    wanted = _wanted(field)
    if field.type in INTEGERS and scalar.kind == "number" and _integer(scalar.text) is not None:
        wanted += f" from {INTEGERS[field.type].start} to {INTEGERS[field.type].stop - 1}"
    message = f"`{field.name}` takes {wanted}, not `{spelling}`"
    return error("bad-value", message, span, help=_value_advice(field, scalar))


def _wanted(field: Field) -> str:
    if field.type in INTEGERS:
        return "a whole number"
    if field.type in FLOATS:
        return "a number"
    if field.type == "enum":
        return f"one of {listing(field.enum)}"
    kinds = {"message": "a block in braces", "bool": "`true` or `false`"}
    return kinds.get(field.type, "a quoted string")


def _value_advice(field: Field, scalar: Scalar) -> str:
    is_quoted = scalar.kind == "string"
    if field.type in ("string", "bytes"):
        return "write a backslash as `\\\\`" if is_quoted else f'write "{scalar.text}"'
    if is_quoted and _scalar(field, scalar._replace(kind="name")) is not None:
        return "leave out the quotes"
    if field.type in ("enum", "bool"):
        return suggest(scalar.text, field.enum or ("true", "false"))
    if scalar.kind == "name" and not field.message:
        return "if this file is a template, fill in its placeholders first"
    return ""


def _lines(message: Message) -> Iterator[str]:
    for name, field in message.schema.fields.items():
        if not message.has(name):
            continue
        for value in message[name] if field.repeated else [message[name]]:
            if field.message:
                yield from (f"{name} {{", *(f"  {line}" for line in _lines(value)), "}")
            elif value is not None:
                yield f"{name}: {_spell(field, value)}"


def _spell(field: Field, value: Any) -> str:
    if field.type in ("string", "bytes"):
        data = value.encode() if isinstance(value, str) else bytes(value)
        quoted = re.sub(rb'["\\]', rb"\\\g<0>", data)
        escaped = re.sub(rb"[^ -~]", lambda byte: b"\\%03o" % byte[0][0], quoted)
        return f'"{escaped.decode()}"'
    if field.type in FLOATS:
        text = str(FLOATS[field.type].type(value))
        return text.removesuffix(".0") if math.isfinite(value) else text
    return str(bool(value)).lower() if field.type == "bool" else str(value)
