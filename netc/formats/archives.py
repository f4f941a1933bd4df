"""Looks into a file that may be compressed, to name it in an error. netc unpacks nothing."""

from __future__ import annotations

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable
from io import BufferedIOBase
from pathlib import Path

_OPENERS: dict[bytes, Callable[[Path], BufferedIOBase]] = {
    b"\x1f\x8b": gzip.GzipFile,
    b"BZ": bz2.BZ2File,
    b"\xfd7": lzma.LZMAFile,
}
# zipfile raises RuntimeError for a password or an unknown method.
_FAULTS = (OSError, EOFError, ValueError, RuntimeError)


def peek(path: Path, size: int, member: str) -> bytes:
    """Returns a file's first bytes, unpacked. Of a zip archive, those of the largest `*member`."""
    try:
        with path.open("rb") as file:
            head = file.read(size)
        if head.startswith(b"PK"):
            return _peek_in_zip(path, size, member)
        if opener := _OPENERS.get(head[:2]):
            with opener(path) as unpacked:
                return unpacked.read(size)
    except (*_FAULTS, zlib.error, lzma.LZMAError, zipfile.BadZipFile):
        return b""
    return head


def _peek_in_zip(path: Path, size: int, member: str) -> bytes:
    with zipfile.ZipFile(path) as archive:
        fitting = [x for x in archive.infolist() if x.filename.lower().endswith(member)]
        if not fitting:
            return b""
        with archive.open(max(fitting, key=lambda x: x.file_size)) as file:
            return file.read(size)
