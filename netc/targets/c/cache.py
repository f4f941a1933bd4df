"""The user's cache of compiled code.

An entry is one file, named `KEY-DIGEST` after what it was built from and what it holds. It appears
by a rename and never changes, so processes need no lock, and damage shows as a wrong digest.
"""

from __future__ import annotations

import hashlib
import os
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

MAX_BYTES = 256 << 20
_FOLDER = "c-1"  # with the version of this format. Nothing outside it is ever removed.


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def find(key: str) -> Path | None:
    """Returns the intact entry for a key, if there is one, and marks it as recently used."""
    for folder in _folders():
        for name in _names(folder):
            if name.startswith(key) and _is_intact(path := folder / name):
                with suppress(OSError):
                    os.utime(path)
                return path
    return None


def store(key: str, data: bytes, suffix: str) -> Path:
    """Adds an entry. Where the cache cannot be written, it lasts as long as this process."""
    name = f"{key}-{digest(data)}{suffix}"
    try:
        path = _write(_user_folder() / name, data)
    except OSError:
        return _write(Path(_spare_folder().name, name), data)
    _evict(path)
    return path


def _user_folder() -> Path:
    root = os.environ.get("NETC_CACHE_DIR") or user_cache_path("netc", appauthor=False)
    return Path(root, _FOLDER).absolute()


@cache
def _spare_folder() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="netc-", ignore_cleanup_errors=True)


def _folders() -> list[Path]:
    spare = [Path(_spare_folder().name)] if _spare_folder.cache_info().currsize else []
    return [_user_folder(), *spare]


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208, a `Path` for each entry would slow every start
    except OSError:
        return []


def _is_intact(path: Path) -> bool:
    try:
        return path.stem.endswith(digest(path.read_bytes()))
    except OSError:
        return False


def _write(path: Path, data: bytes) -> Path:
    if _is_intact(path):  # another process was faster, and Windows cannot replace what is loaded
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"draft-{uuid.uuid4().hex}")
    try:
        draft.write_bytes(data)
        return draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _evict(newest: Path) -> None:
    """Removes the least recently used files, drafts of killed processes too, down to the limit."""
    entries = []
    for name in _names(newest.parent):
        with suppress(OSError):
            status = (path := newest.with_name(name)).stat()
            entries.append((status.st_mtime, status.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > MAX_BYTES and path != newest:
            with suppress(OSError):
                path.unlink()
