"""Maps files into memory, and notices when one changes afterwards."""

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
from netc.support.settings import check_path


class Read(NamedTuple):
    """A file as it was when netc opened it."""

    path: Path  # as the user named it
    location: Path  # absolute, since the current folder may change
    status: os.stat_result
    mapping: weakref.ref[mmap.mmap]

    @property
    def has_changed(self) -> bool:
        try:
            return _version(self.location.stat()) != _version(self.status)
        except OSError:
            return True

    @property
    def is_in_use(self) -> bool:
        """Whether arrays still look into the file at this path, and would show a change to it."""
        try:
            is_same_file = os.path.samestat(self.location.stat(), self.status)
        except OSError:
            return False
        return is_same_file and self.mapping() is not None


_latest: dict[Path, Read] = {}
_mappings = weakref.WeakValueDictionary[Path, mmap.mmap]()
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
    check_path(path)
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            if not (stat.S_ISREG(status.st_mode) and status.st_size):  # it cannot be mapped
                _latest.pop(path.absolute(), None)
                return memoryview(file.read())
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as fault:
        raise error("cannot-read", f"cannot read `{path}`: {fault.strerror}") from None
    location = path.absolute()
    _latest[location] = Read(path, location, status, weakref.ref(mapping))
    _mappings[location] = mapping
    return memoryview(mapping)


def reads(paths: Iterable[Path]) -> list[Read]:
    """The latest `view` of each of `paths`."""
    return [read for path in paths if (read := _latest.get(path.absolute()))]


def mapped() -> list[Read]:
    """The files that arrays still look into."""
    return [read for read in reads([*_mappings]) if read.is_in_use]


def forget_mappings() -> None:
    """Starts a command afresh, in a process that may hold the garbage of an earlier one."""
    _mappings.clear()


def check_unchanged(sources: Iterable[Read]) -> None:
    for read in sources:
        if read.has_changed:
            message = f"`{read.path}` changed while netc was using it"
            raise error("source-changed", message, help="try again once it is complete")


def sha256(path: Path) -> str:
    import hashlib

    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
