"""What the path that a user gives for an output means."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from netc.support.diagnostics import error
from netc.support.settings import StrPath

STANDARD_STREAM = Path("-")


def output_path(given: StrPath | None, default_name: str) -> Path:
    """The path for `-o`. Pass the text as it was typed, since `Path` drops a final slash."""
    if given is None:
        return Path(default_name)
    if _is_folder(given):
        return Path(given, default_name)
    if Path(given) == STANDARD_STREAM and os.fspath(given) != "-":  # `./-` is a file
        return STANDARD_STREAM.absolute()
    return Path(given)


def typed(given: StrPath | None, *suffixes: str) -> list[Path]:
    """The file that the user gave leave to replace, by naming it with one of `suffixes`."""
    if given is None or _is_folder(given):
        return []
    names = (Path(given), Path(os.path.realpath(given)))  # writing to a link replaces its target
    suits = all(name.suffix and name.suffix.lower() in suffixes for name in names)
    return [Path(given)] if suits else []


def check_distinct(paths: Iterable[Path]) -> None:
    seen = set()
    for path in paths:
        if (real := os.path.realpath(path)) in seen:
            raise error("bad-option", f"`{path}` is named for two outputs")
        seen.add(real)


def _is_folder(given: StrPath) -> bool:
    return os.path.split(given)[1] in ("", ".", "..")
