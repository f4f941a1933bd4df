"""Files as views of memory. netc remembers what it read, to notice when that changes."""

from __future__ import annotations

import mmap
import os
import stat
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from netc.support.diagnostics import error


class Read(NamedTuple):
    """A file as it was when netc opened it."""

    path: Path  # as the user named it
    location: Path  # absolute, since the current folder may change
    status: os.stat_result
    mapping: weakref.ref[mmap.mmap]

    @property
    def has_changed(self) -> bool:
        try:
            now = self.location.stat()
        except OSError:
            return True
        then = self.status
        is_same_file = os.path.samestat(now, then)
        return not is_same_file or (now.st_size, now.st_mtime_ns) != (
            then.st_size,
            then.st_mtime_ns,
        )

    @property
    def is_in_use(self) -> bool:
        """Whether arrays still look into the file at this path, and would show a change to it."""
        try:
            is_same_file = os.path.samestat(self.location.stat(), self.status)
        except OSError:
            return False
        return is_same_file and self.mapping() is not None


_latest: dict[Path, Read] = {}
_in_memory: ContextVar[Mapping[Path, bytes]] = ContextVar("in_memory")


@contextmanager
def in_memory(contents: Mapping[Path, bytes]) -> Iterator[None]:
    """Within the block, `view` gives these bytes for these paths, which need not exist."""
    outer = _in_memory.set(contents)
    try:
        yield
    finally:
        _in_memory.reset(outer)


def view(path: Path) -> memoryview:
    """The bytes of a file. Pages are read when they are touched."""
    if (held := _in_memory.get({}).get(path)) is not None:
        return memoryview(held)
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            if not (stat.S_ISREG(status.st_mode) and status.st_size):  # it cannot be mapped
                forget_reads([path])
                return memoryview(file.read())
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as fault:
        raise error("cannot-read", f"cannot read `{path}`: {fault.strerror}") from None
    location = path.absolute()
    _latest[location] = Read(path, location, status, weakref.ref(mapping))
    return memoryview(mapping)


def reads(paths: Iterable[Path] | None = None) -> list[Read]:
    """The latest `view` of each of `paths`, or of every file."""
    if paths is None:
        return list(_latest.values())
    return [read for path in paths if (read := _latest.get(path.absolute()))]


def forget_reads(paths: Iterable[Path] | None = None) -> None:
    for read in reads(paths):
        _latest.pop(read.location, None)


def check_unchanged(sources: Iterable[Read]) -> None:
    for read in sources:
        if read.has_changed:
            message = f"`{read.path}` changed while netc was using it"
            raise error("source-changed", message, help="try again once it is complete")


def sha256(path: Path) -> str:
    import hashlib

    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
