"""How netc knows that it wrote a file, and that nobody has changed it since.

A stamp is the hash of what was written. It lies in an extended attribute, which is no part of the
contents, moves with the file and ends with it. Where a file system has none, it lies in the
user's cache under the hash of the path. Losing a stamp only makes netc spare the file.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from pathlib import Path

_ATTRIBUTE = "user.netc.written"
_VERSION = 1


def attach(draft: Path, sha256: str) -> bool:
    """Stamps a file by its attribute, and returns whether the file system allowed that."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(draft, _ATTRIBUTE, _stamp(sha256))
            return True
    return False


def keep_in_cache(place: Path, sha256: str) -> None:
    """Stamps a file in the user's cache. It must be in place, as this ends the earlier stamp."""
    with suppress(OSError, RuntimeError):  # the latter where there is no home
        record = _record(place)
        record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        record.write_bytes(_stamp(sha256))


def matches(place: Path, sha256: str) -> bool:
    """Whether netc wrote the file at `place` with this hash."""
    return _find(place) == _stamp(sha256)


def _find(place: Path) -> bytes | None:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(place, _ATTRIBUTE)
    with suppress(OSError, RuntimeError):
        return _record(place).read_bytes()
    return None


def _stamp(sha256: str) -> bytes:
    return f"{_VERSION} sha256 {sha256}".encode()


def _record(place: Path) -> Path:
    import hashlib

    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "netc", "written", hashlib.sha256(os.fsencode(place)).hexdigest())
