"""Where the files of a binaryproto dump lie. A name from the model never chooses the folder."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Container
from pathlib import Path

# Separators, what Windows forbids, a leading dot, and the escape itself.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|%]|^\.')
_LONGEST = 160  # bytes; a file system allows 255, and the prefix needs some


def blob_path(prefix: str | Path, name: str) -> Path:
    """`prefix + name` as in `dump_network`, or `name` inside `prefix` if that is a folder."""
    is_folder = os.path.isdir(prefix)  # noqa: PTH112 (never raises)
    return Path(prefix, _escaped(name)) if is_folder else Path(f"{prefix}{_escaped(name)}")


def net_path(prefix: str | Path, name: str, blobs: Container[str]) -> Path:
    """As `blob_path`, with a suffix where the net would overwrite a blob."""
    name = name or "net"
    while name in blobs:
        name += ".caffemodel"
    return blob_path(prefix, name)


def _escaped(name: str) -> str:
    text = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name) or "%"
    if len(encoded := text.encode()) <= _LONGEST:
        return text
    head = encoded[: _LONGEST - 18].decode(errors="ignore")
    return f"{head}%~{hashlib.sha256(encoded).hexdigest()[:16]}"
