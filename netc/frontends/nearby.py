"""The files that the user may have meant to go with a model, where they named none."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

_TEXT_SUFFIXES = (".prototxt", ".pbtxt", ".pt", ".proto", ".cfg")


def stem_of(model: Path) -> str:
    """Returns a model's name without its suffix, or both suffixes of `net.prototxt.txt`."""
    inner = Path(model.stem)
    is_doubled = model.suffix.lower() == ".txt" and inner.suffix.lower() in _TEXT_SUFFIXES
    return inner.stem if is_doubled else model.stem


def find_beside(model: Path, names: Iterable[str]) -> Path | None:
    """Returns the first of `names` in the model's folder. Case is ignored if one file then fits."""
    # A dangling link counts, since saying "untrained" would hide it.
    present = [name for name in _names_in(model.parent) if name != model.name]
    for wanted in names:
        alike = [name for name in present if name.lower() == wanted.lower()]
        if wanted in alike or len(alike) == 1:
            return model.with_name(wanted if wanted in alike else alike[0])
    return None


def files_nearby(model: Path) -> list[Path]:
    """Lists the other files beside the model or its link's target, and in the current folder."""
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
