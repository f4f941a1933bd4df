"""The hidden files beside an output while it is saved, and those that a killed build left."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

_NAME_LENGTH = 48  # in characters, of which each may take four bytes
_SIBLING = re.compile(r"\.(.+)\.[0-9a-f]{8}\.(?:new|old)", re.DOTALL)
_LOCK_ATTEMPTS = 50


def sibling(place: Path, purpose: str) -> Path:
    """An unused name for the `new` or the `old` contents of a file."""
    return place.with_name(f".{place.name[:_NAME_LENGTH]}.{os.urandom(4).hex()}.{purpose}")


def enter(folder: Path, names: Iterable[str], stack: ExitStack) -> None:
    """Clears what killed builds left of `names`, and guards new drafts until `stack` unwinds.

    Each save shares a lock on the folder, which ends with its process. So whoever gets the lock
    alone knows that no draft there is in use.
    """
    if sys.platform == "win32":  # it has no such locks, and cannot delete a file that is open
        _clear(folder, names)
        return
    import fcntl

    with suppress(OSError):  # without locks nobody clears, so nothing needs guarding
        descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _clear(folder, names)
        # Another netc holds it alone only for a moment, but `flock . make` holds it throughout.
        for _ in range(_LOCK_ATTEMPTS):
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
                return
            time.sleep(0.01)


def discard(path: Path) -> None:
    """Removes a file or an empty folder. A failure to must not hide the fault that led here."""
    with suppress(OSError):
        path.rmdir() if path.is_dir() else path.unlink()


def _clear(folder: Path, names: Iterable[str]) -> None:
    shortened = {name[:_NAME_LENGTH] for name in names}
    for entry in folder.iterdir():
        if (match := _SIBLING.fullmatch(entry.name)) and match[1] in shortened:
            discard(entry)
