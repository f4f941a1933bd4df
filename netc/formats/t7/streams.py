"""The numbers and strings of a Torch7 file, in its binary and its ASCII form."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from netc.ir import Array
from netc.support.diagnostics import NetcError, error
from netc.support.source import Span

_LINE = re.compile(rb"([^\n]*)\n")
_AGAIN = "download or copy it again, as binary and not as text"


class Stream:
    """Reads the binary form front to back, and refuses to step past its end."""

    def __init__(self, data: memoryview, file: Span, long: str = "<i8") -> None:
        self.data, self.file, self.long = data, file, long
        self.at = 0

    def array(self, dtype: str, count: int) -> Array:
        return np.frombuffer(self.raw(count * np.dtype(dtype).itemsize), dtype)

    def scalar(self, dtype: str) -> Any:
        return self.array(dtype, 1).item()

    def integer(self) -> int:
        return int.from_bytes(self.raw(4), "little", signed=True)

    def string(self) -> str:
        return str(self.array("u1", self.integer()).data, "utf-8", "backslashreplace")

    def raw(self, length: int) -> memoryview:
        if length < 0:
            raise self.damaged("a length is negative")
        if self.at + length > len(self.data):
            raise self.truncated(self.at + length)
        self.at += length
        return self.data[self.at - length : self.at]

    def truncated(self, needed: int) -> NetcError:
        size = len(self.data)
        message = f"the file is truncated: it has {size:,} bytes, but needs at least {needed:,}"
        return error("truncated", message, self.file, help=_AGAIN)

    def damaged(self, reason: str) -> NetcError:
        message = f"the file is damaged before byte {self.at:,}: {reason}"
        return error("damaged", message, self.file, help=_AGAIN)


class TextStream(Stream):
    """Reads the ASCII form, in which each number or array is a line and bytes stay raw."""

    def array(self, dtype: str, count: int) -> Array:
        if count <= 0 or np.dtype(dtype).itemsize == 1:
            values = super().array(dtype, count)
            if count and self._line().strip():
                raise self.damaged("a string is longer than it claims")
            return values
        try:
            with np.errstate(over="ignore"):
                values = np.fromstring(self._line(), dtype, sep=" ")
        except (ValueError, DeprecationWarning):
            raise self.damaged("there is something else in place of a number") from None
        if values.size != count:
            raise self.damaged(f"a line has {values.size:,} numbers, not {count:,}")
        return values

    def integer(self) -> int:
        return int(self.scalar("<i8"))

    def _line(self) -> bytes:
        if not (line := _LINE.match(self.data, self.at)):
            raise self.truncated(len(self.data) + 1)
        self.at = line.end()
        return line[1]
