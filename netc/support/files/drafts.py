"""The hidden files beside an output while it is saved, and those that a killed build left."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

_NAME_LENGTH = 48  # in characters, of which each may take four bytes
_SIBLING = re.compile(r"\.(.+)\.(\d{1,9})-[0-9a-f]{8}\.(?:new|old)", re.DOTALL)


def sibling(place: Path, purpose: str) -> Path:
    """An unused name for the `new` or the `old` contents of a file. It names this process."""
    owner = f"{os.getpid()}-{os.urandom(4).hex()}"
    return place.with_name(f".{place.name[:_NAME_LENGTH]}.{owner}.{purpose}")


def clear_abandoned(place: Path) -> None:
    """Removes the drafts of `place` whose process has ended."""
    for draft in _drafts_in(place.parent):
        if draft[1] == place.name[:_NAME_LENGTH] and not _is_running(int(draft[2])):
            discard(place.with_name(draft[0]))


def discard(path: Path) -> None:
    """Removes a file or an empty folder, and ignores a failure."""
    with suppress(OSError):
        path.rmdir() if path.is_dir() else path.unlink()


@cache  # or saving many files into one folder would list it as often
def _drafts_in(folder: Path) -> list[re.Match[str]]:
    with suppress(OSError):
        return [match for entry in folder.iterdir() if (match := _SIBLING.fullmatch(entry.name))]
    return []


def _is_running(process: int) -> bool:
    if sys.platform == "win32":  # where `kill` kills, and an open draft cannot be deleted anyway
        return False
    try:
        os.kill(process, 0)
    except OSError as fault:
        return not isinstance(fault, ProcessLookupError)
    return True
