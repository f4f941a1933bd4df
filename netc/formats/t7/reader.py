"""Parses a Torch7 file. Nothing in it is run, and its storages stay views of the file."""

from __future__ import annotations

import re
from collections.abc import Generator
from pathlib import Path
from typing import Any, TypeAlias

from netc.formats.identify import open_model_file
from netc.formats.t7.objects import Function, Storage, Table, Tensor
from netc.formats.t7.streams import Stream, TextStream
from netc.support import limits
from netc.support.diagnostics import NetcError, error
from netc.support.source import Source, Span

# It yields for each object inside it, and is sent that object.
_Parse: TypeAlias = Generator[None, Any, Any]

_NIL, _NUMBER, _STRING, _TABLE, _INSTANCE, _BOOLEAN, _OLD_FUNCTION = range(7)
_FUNCTIONS = (7, 8)
_ARRAY_CLASS = re.compile(
    r"torch\.(?:Cuda)?(Byte|Char|Short|Int|Long|Half|Float|Double|(?<=Cuda))(Storage|Tensor)"
)
_DTYPES = {
    "Byte": "u1",
    "Char": "i1",
    "Short": "<i2",
    "Int": "<i4",
    "Half": "<f2",
    "Float": "<f4",
    "Double": "<f8",
    "": "<f4",
}
# The classes that write one more table before their fields, and the version from which they do.
_WITH_PREAMBLE = {"nn.DataParallelTable": 2, "nn.GPU": 0}


def read_object(path: Path) -> Any:
    """The one object that the file holds."""
    data, file = open_model_file(path), Span(Source(str(path)))
    if data[:1].tobytes().isdigit():
        return _Reader(TextStream(data, file)).root()
    # A long has 4 bytes in files from Windows and 32-bit builds, and nothing says so.
    failures = []
    for long in ("<i8", "<i4"):
        reader = _Reader(Stream(data, file, long))
        try:
            return reader.root()
        except NetcError as failure:
            failures.append((len(reader.seen), failure.diagnostics[0].code == "truncated", failure))
    raise max(failures, key=lambda each: each[:2])[2]  # of the reading that made more sense


class _Reader:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self.seen: dict[int, Any] = {}

    def root(self) -> Any:
        """Reads the root object.

        It keeps its own stack, since modules nest deeper than Python's calls.
        """
        stack, inner = [self._object()], None
        while stack:
            try:
                stack[-1].send(inner)
            except StopIteration as done:
                stack.pop()
                inner = done.value
            else:
                stack.append(self._object())
                inner = None
            if len(stack) > limits.T7_NESTING:
                message = f"objects are nested deeper than the limit of {limits.T7_NESTING:,}"
                raise error("limit", message, self._stream.file)
        if spare := len(self._stream.data) - self._stream.at:
            raise self._stream.damaged(f"{spare:,} bytes follow the object")
        return inner

    def _object(self) -> _Parse:
        stream = self._stream
        kind = stream.integer()
        if kind == _NIL:
            return None
        if kind == _NUMBER:
            return stream.scalar("<f8")
        if kind == _STRING:
            return stream.string()
        if kind == _BOOLEAN:
            return bool(stream.integer())
        if kind == _OLD_FUNCTION:
            return (yield from self._function(Function()))
        if kind not in (_TABLE, _INSTANCE, *_FUNCTIONS):
            raise stream.damaged(f"there is no kind of object numbered {kind}")
        if (number := stream.integer()) in self.seen:
            return self.seen[number]
        if kind == _INSTANCE:
            return (yield from self._instance(number))
        # An object is known before its body is read, since the body may refer to it.
        if kind == _TABLE:
            return (yield from self._table(self.seen.setdefault(number, Table())))
        return (yield from self._function(self.seen.setdefault(number, Function())))

    def _table(self, table: Table) -> _Parse:
        if (count := self._stream.integer()) < 0:
            raise self._stream.damaged(f"a table claims to have {count} entries")
        for _ in range(count):
            key = yield
            table.fields[key] = yield
        return table

    def _function(self, function: Function) -> _Parse:
        self._stream.array("u1", self._stream.integer())
        yield  # its upvalues, to which later objects may refer
        return function

    def _instance(self, number: int) -> _Parse:
        name, version = self._stream.string(), 0
        if versioned := re.fullmatch(r"V ([0-9]{1,9})", name):
            name, version = self._stream.string(), int(versioned[1])
        if array := _ARRAY_CLASS.fullmatch(name):
            if array[2] == "Tensor":
                tensor = Tensor(is_float=array[1] not in ("Byte", "Char", "Short", "Int", "Long"))
                return (yield from self._tensor(self.seen.setdefault(number, tensor)))
            count = self._stream.scalar(self._stream.long)
            values = self._stream.array(_DTYPES.get(array[1], self._stream.long), count)
            return self.seen.setdefault(number, Storage(values))
        if name.startswith("tds."):
            message = f"the file holds a `{name}`, which has a layout of its own"
            advice = "in Torch7, save the network alone"
            raise error("unsupported", message, self._stream.file, help=advice)
        instance = self.seen[number] = Table(class_name=name, version=version)
        if name in _WITH_PREAMBLE and version >= _WITH_PREAMBLE[name]:
            yield
        if not isinstance(body := (yield), Table):
            raise self._stream.damaged(f"a `{name[:40]}` has no table of fields")
        instance.fields = body.fields
        return instance

    def _tensor(self, tensor: Tensor) -> _Parse:
        stream = self._stream
        if not 0 <= (rank := stream.integer()) <= limits.RANK:
            raise stream.damaged(f"a tensor claims to have {rank} axes")
        tensor.shape = tuple(stream.array(stream.long, rank).tolist())
        if min(tensor.shape, default=1) < 1:
            raise stream.damaged(f"a tensor claims to have the sizes {list(tensor.shape)}")
        tensor.strides = tuple(stream.array(stream.long, rank).tolist())
        tensor.offset = stream.scalar(stream.long) - 1
        if not isinstance(storage := (yield), Storage | None):
            raise stream.damaged("a tensor has something else in place of its storage")
        tensor.storage = storage
        return tensor
