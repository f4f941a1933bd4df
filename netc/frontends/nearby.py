"""The files that the user may have meant to go with a model, where they named none."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

_TEXT_SUFFIXES = (".prototxt", ".pbtxt", ".pt", ".proto", ".cfg")


def stem_of(model: Path) -> str:
    """A browser saves a prototxt as `net.prototxt.txt`, but `net_v1.1.txt` is no `net_v1`."""
    inner = Path(model.stem)
    is_doubled = model.suffix.lower() == ".txt" and inner.suffix.lower() in _TEXT_SUFFIXES
    return inner.stem if is_doubled else model.stem


def find_beside(model: Path, names: Iterable[str]) -> Path | None:
    """The first of these names in the model's folder. Its case may differ, if that leaves one."""
    # A dangling link counts, since saying "untrained" would hide it.
    present = [name for name in _names_in(model.parent) if name != model.name]
    for wanted in names:
        alike = [name for name in present if name.lower() == wanted.lower()]
        if wanted in alike or len(alike) == 1:
            return model.with_name(wanted if wanted in alike else alike[0])
    return None


def files_nearby(model: Path) -> list[Path]:
    """All others beside the model, beside the file that it links to, and in the current folder."""
    folders: dict[str, Path] = {}
    for folder in (model.parent, Path(os.path.realpath(model)).parent, Path()):
        folders.setdefault(os.path.realpath(folder), folder)
    paths = (folder / name for folder in folders.values() for name in _names_in(folder))
    return [path for path in paths if path != model]


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(path.name for path in folder.iterdir())
    except OSError:
        return []
