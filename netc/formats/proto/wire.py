"""Messages from and to protobuf's binary format. Tensors pass through as views, never copies.

Protobuf's own runtime copies them, so it cannot keep to netc's bound of 1.3 times the weights plus
200 MB. It also keeps no source positions, and gives a field number one meaning where forks gave it
several. tests/formats/test_proto_against_protobuf.py holds this codec to protobuf's answers.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from netc.formats.proto.message import Fault, Message
from netc.formats.proto.schema import FLOATS, INTEGERS, Field, MessageType
from netc.support import limits
from netc.support.diagnostics import NetcError, error, listing
from netc.support.files import Chunk
from netc.support.source import Source, Span

_VARINT, _FIXED64, _BYTES, _GROUP, _END_OF_GROUP, _FIXED32 = range(6)
_WIRE_TYPES = {
    "float": _FIXED32,
    "double": _FIXED64,
    "string": _BYTES,
    "bytes": _BYTES,
    "message": _BYTES,
}
_WIDTHS = {_FIXED32: 4, _FIXED64: 8}
_AGAIN = "download or copy it again"


def read(schema: MessageType, name: str, data: bytes | memoryview) -> Message:
    """The message in the file `name`. Raises where the bytes are not whole protobuf."""
    message = Message(schema, file := Span(Source(name)))
    _Reader(memoryview(data), file).merge(message, 0, len(data), 0)
    return message


def write(message: Message) -> list[Chunk]:
    """The bytes of a message, in pieces. An array in a `bytes` field stands for its memory."""
    return _encode(message)[0]


class _Reader:
    def __init__(self, data: memoryview, file: Span) -> None:
        self.data = data
        self.file = file
        self.faults: dict[tuple[MessageType, int], Fault] = {}

    def merge(self, message: Message, at: int, end: int, depth: int) -> None:
        """Adds the fields in these bytes to those that `message` has."""
        self._check_depth(depth)
        schema = message.schema
        runs: dict[str, list[Any]] = {}
        while at < end:
            first = at
            tag, start = self._varint(at, end)
            start, at = self._payload(tag, start, end, depth)
            fields = [f for f in schema.numbered.get(tag >> 3, ()) if _carries(tag & 7, f)]
            if not fields or (len(fields) > 1 and not fields[0].message):
                if (schema, tag) not in self.faults:
                    self.faults[schema, tag] = self._fault(schema, tag >> 3, fields)
                message.faults.append(self.faults[schema, tag])
                continue
            for field in fields:
                if field.type in FLOATS and field.repeated:
                    floats, at = self._floats(field, tag & 7, first, start, at, end)
                    runs.setdefault(field.name, []).append(floats)
                elif len(fields) > 1:
                    # Forks share this number, and the bytes need to suit only one of them.
                    with suppress(NetcError):
                        self._set(message, field, start, at, depth)
                else:
                    self._set(message, field, start, at, depth)
        for name, parts in runs.items():
            parts[:0] = [message[name]] if message.has(name) else []
            message.given[name] = parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _set(self, message: Message, field: Field, at: int, end: int, depth: int) -> None:
        """Sets a field.

        If a singular one occurs twice, a scalar is replaced and a message merged.
        """
        if field.message:
            inner = Message(field.message, self.file) if field.repeated else message[field.name]
            self.merge(inner, at, end, depth + 1)
            values = [inner]
        else:
            values = [*self._scalars(field, at, end)]
        if field.repeated:
            message.given.setdefault(field.name, []).extend(values)
        else:
            (message.given[field.name],) = values

    def _check_depth(self, depth: int) -> None:
        if depth > limits.NESTING:
            text = f"messages are nested deeper than the limit of {limits.NESTING}"
            raise error("limit", text, self.file)

    def _varint(self, at: int, end: int) -> tuple[int, int]:
        if at < end and (byte := self.data[at]) < 128:
            return byte, at + 1
        value = 0
        for shift in range(0, 70, 7):
            if at >= end:
                raise self._overrun(at + 1, end)
            value |= (self.data[at] & 127) << shift
            at += 1
            if self.data[at - 1] < 128:
                return value & (2**64 - 1), at
        raise self._damaged(at)

    def _payload(self, tag: int, at: int, end: int, depth: int) -> tuple[int, int]:
        if not 8 <= tag < 2**32 or tag & 7 not in (_VARINT, _BYTES, _GROUP, *_WIDTHS):
            raise self._damaged(at - 1)
        if tag & 7 == _GROUP:
            return at, self._skip_group(tag, at, end, depth + 1)
        if tag & 7 == _VARINT:
            return at, self._varint(at, end)[1]
        length, at = self._varint(at, end) if tag & 7 == _BYTES else (_WIDTHS[tag & 7], at)
        if at + length > end:
            raise self._overrun(at + length, end)
        return at, at + length

    def _skip_group(self, opening: int, at: int, end: int, depth: int) -> int:
        """Skips a group, which has no length and runs up to an end tag with its number."""
        self._check_depth(depth)
        while True:
            tag, at = self._varint(at, end)
            if tag == opening - _GROUP + _END_OF_GROUP:
                return at
            _, at = self._payload(tag, at, end, depth)

    def _scalars(self, field: Field, at: int, end: int) -> Iterator[Any]:
        if field.type == "any":
            yield None
        elif field.type == "string":
            yield str(self.data[at:end], "utf-8", "backslashreplace")
        elif field.type == "bytes":
            yield self.data[at:end]
        elif field.type in FLOATS:
            yield np.frombuffer(self.data[at:end], FLOATS[field.type]).item()
        else:
            while at < end:
                number, at = self._varint(at, end)
                yield self._integral(field, number)

    def _integral(self, field: Field, number: int) -> Any:
        if field.type == "bool":
            return bool(number)
        if field.type in INTEGERS:
            bounds = INTEGERS[field.type]
            return (number - bounds.start) % (bounds.stop - bounds.start) + bounds.start
        # A fork's own value keeps its number for a name, which no lowering will accept.
        return next((word for word, n in field.enum.items() if n == number), str(number))

    def _floats(
        self, field: Field, wire: int, first: int, start: int, stop: int, end: int
    ) -> tuple[Any, int]:
        """The floats that start here, and where they end."""
        dtype = FLOATS[field.type]
        if wire == _BYTES:
            if (stop - start) % dtype.itemsize:
                raise self._damaged(start)
            return np.frombuffer(self.data[start:stop], dtype), stop
        # Unpacked, each has its own tag. Find the end of the run by doubling, and view it whole.
        step, tag, count = stop - first, np.frombuffer(self.data[first:start], np.uint8), 1
        while (ahead := min(8 * count, (end - first) // step - count)) > 0:
            offset = first + count * step
            tags = np.ndarray((ahead, len(tag)), np.uint8, self.data, offset, (step, 1))
            other = (tags != tag).any(1)
            if other.any():
                count += int(other.argmax())
                break
            count += ahead
        return np.ndarray((count,), dtype, self.data, start, (step,)), first + count * step

    def _fault(self, schema: MessageType, number: int, meanings: list[Field]) -> Fault:
        what = "nothing that netc knows"
        if meanings:
            what = f"{listing(field.name for field in meanings)} in different forks"
        message = f"field number {number} of `{schema.name}` means {what}"
        advice = f"give the model as text, which names its fields, or `--ignore-field {number}`"
        failure = error("unknown-field", message, self.file, help=advice)
        return Fault(str(number), *failure.diagnostics)

    def _overrun(self, needed: int, end: int) -> NetcError:
        if end < len(self.data):
            return self._damaged(end)
        message = f"the file is truncated: it has {end:,} bytes, but needs at least {needed:,}"
        return error("truncated", message, self.file, help=_AGAIN)

    def _damaged(self, at: int) -> NetcError:
        if len(self.data) - at > 8 and not any(self.data[at : at + 8]) and not self.data[-1]:
            message = f"the file is truncated: by byte {at:,} zeros stand in place of the rest"
            return error("truncated", message, self.file, help=_AGAIN)
        message = f"the file is damaged at byte {at:,}, or is not of this format"
        return error("damaged", message, self.file, help=f"{_AGAIN}, as binary and not as text")


def _carries(wire: int, field: Field) -> bool:
    packable = field.repeated and wire == _BYTES
    return packable or field.type == "any" or wire == _WIRE_TYPES.get(field.type, _VARINT)


def _encode(message: Message) -> tuple[list[Chunk], int]:
    chunks: list[Chunk] = []
    total = 0
    fields = [message.schema.fields[name] for name in message.given]
    for field in sorted(fields, key=lambda field: field.numbers):
        if not field.numbers or field.type == "any":
            continue
        for wire, payload, size in _records(field, message.given[field.name]):
            head = b"" if wire is None else _varint(field.numbers[0] << 3 | wire)
            head += _varint(size) if wire == _BYTES else b""
            chunks += (head, *payload)
            total += len(head) + size
    # Joining small messages keeps the list short, and costs no copy of a tensor.
    return [b"".join(map(bytes, chunks))] if total < 4096 else chunks, total


def _records(field: Field, value: Any) -> Iterator[tuple[int | None, list[Chunk], int]]:
    """For each record its wire type, its payload and the payload's size."""
    if field.repeated and field.type in FLOATS:
        floats = np.ascontiguousarray(value, FLOATS[field.type]).reshape(-1)
        if not field.packed:
            tag = _varint(field.numbers[0] << 3 | _WIRE_TYPES[field.type])
            floats = _tagged(tag, floats)
        yield _BYTES if field.packed else None, [_memory(floats)], floats.nbytes
    elif field.packed:
        data = b"".join(_varint(field.enum.get(item, item)) for item in value)
        yield _BYTES, [data], len(data)
    else:
        for item in value if field.repeated else [value]:
            if field.message:
                yield _BYTES, *_encode(item)
            else:
                payload = _scalar(field, item)
                yield _WIRE_TYPES.get(field.type, _VARINT), [payload], len(payload)


def _scalar(field: Field, value: Any) -> Chunk:
    if field.type in FLOATS:
        return np.asarray(value, FLOATS[field.type]).tobytes()
    if isinstance(value, np.ndarray):
        return _memory(np.ascontiguousarray(value))
    if field.type in ("string", "bytes"):
        return value.encode() if isinstance(value, str) else value
    return _varint(int(field.enum.get(value, value)))


def _tagged(tag: bytes, floats: Any) -> Any:
    records = np.empty(len(floats), [("tag", np.uint8, (len(tag),)), ("value", floats.dtype)])
    records["tag"], records["value"] = list(tag), floats
    return records


def _memory(array: Any) -> memoryview:
    return memoryview(array.reshape(-1).view(np.uint8))


def _varint(number: int) -> bytes:
    number &= 2**64 - 1
    digits = bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    digits.append(number)
    return bytes(digits)
