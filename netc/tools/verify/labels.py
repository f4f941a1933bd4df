"""The true class of each sample, from a list in Caffe's format or from a folder for each class."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from netc.support import files
from netc.support.diagnostics import NetcError, Report, counted, error, listing
from netc.tools.verify.tasks.classes import Classifier
from netc.tools.verify.tasks.task import Task

_FORMAT = "each line is a file's name and the number of its class, as in `cats/1.jpg 281`"


class Labels:
    """`classes` has the class of each listed file, or of each subfolder, by its relative path."""

    def __init__(self, path: Path, tasks: Sequence[Task]) -> None:
        self.path, self.is_folder = path, path.is_dir()
        sizes = {x: x.classes for x in tasks if isinstance(x, Classifier)}
        counts = [size for size in sizes.values() if isinstance(size, int)]
        if not counts:
            message = "`--labels` is for a classifier, and no output of the model is one"
            raise error("bad-option", message)
        self.classes = _read_folder(path, counts) if self.is_folder else _read_list(path)
        last = max(self.classes.values())
        self.tasks = [x for x, size in sizes.items() if isinstance(size, int) and last < size]
        if not self.tasks:
            message = f"`{path}` has the class {last}, but the model's are 0 to {max(counts) - 1}"
            raise error("wrong-file", message)

    @property
    def inputs(self) -> list[str]:
        """The samples where `--input` names none: the folder, or the files beside the list."""
        if self.is_folder:
            return [str(self.path)]
        paths = [self.path.parent.joinpath(*parts) for parts in self.classes]
        if missing := [str(path) for path in paths if not path.is_file()]:
            message = f"`{self.path}` lists files that are not there: {listing(missing, 3)}"
            raise error("cannot-read", message, help="name their folder with `--input`")
        return list(map(str, paths))

    def assign(self, paths: Iterable[Path], report: Report) -> dict[Path, int]:
        """The class of each of these files that has one."""
        owners: dict[tuple[str, ...], Path] = {}
        found, unlabelled = {}, []
        for path in paths:
            if (key := self._key(path)) is None:
                unlabelled.append(str(path))
            elif not self.is_folder and owners.setdefault(key, path) != path:
                message = f"`{'/'.join(key)}` in `{self.path}` is both `{owners[key]}` and `{path}`"
                raise error("wrong-file", message, help="list each file with its folder")
            else:
                found[path] = self.classes[key]
        if not found:
            message = f"`{self.path}` has no class for any sample, such as {listing(unlabelled, 1)}"
            raise error("wrong-file", message)
        if unlabelled:
            message = f"the accuracy leaves out {counted(len(unlabelled), 'file')} with no label"
            report.note("unlabelled", f"{message}: {listing(unlabelled, 3)}")
        return found

    def _key(self, path: Path) -> tuple[str, ...] | None:
        """A file's key in `classes`: its subfolder, or the longest listed end of its path."""
        whole = _absolute(path)
        if not self.is_folder:
            ends = (whole.parts[start:] for start in range(len(whole.parts)))
            return next((end for end in ends if end in self.classes), None)
        root = _absolute(self.path)
        key = whole.relative_to(root).parts[:1] if whole.is_relative_to(root) else ()
        return key if key in self.classes else None


def _read_list(path: Path) -> dict[tuple[str, ...], int]:
    try:
        lines = bytes(files.view(path)).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise error("cannot-read", f"cannot read `{path}`: it is not text in UTF-8") from None
    classes: dict[tuple[str, ...], int] = {}
    for number, line in enumerate(lines, 1):
        if not (words := line.strip().rsplit(None, 1)):
            continue
        if len(words) < 2 or not words[1].isdecimal():
            raise _bad_line(path, number, "has no class at its end")
        # Caffe puts its root folder before each name, so a leading slash means nothing.
        parts = PurePosixPath(words[0].replace("\\", "/").lstrip("/")).parts
        if classes.setdefault(parts, int(words[1])) != int(words[1]):
            raise _bad_line(path, number, f"gives `{words[0]}` a second class")
    if not classes:
        raise error("wrong-file", f"`{path}` lists no file", help=_FORMAT)
    return classes


def _read_folder(path: Path, counts: Sequence[int]) -> dict[tuple[str, ...], int]:
    """Each subfolder's class: its name if all are numbers, else its place in sorted order."""
    names = sorted(x.name for x in path.iterdir() if x.is_dir() and not x.name.startswith("."))
    if names and all(name.isdecimal() for name in names):
        return {(name,): int(name) for name in names}
    if len(names) not in counts:
        folders = counted(len(names), "subfolder")
        message = f"`{path}` has {folders}, but the model has {max(counts)} classes"
        advice = "give each class a folder, or name the folders by their classes' numbers"
        raise error("wrong-file", message, help=advice)
    return {(name,): index for index, name in enumerate(names)}


def _bad_line(path: Path, number: int, fault: str) -> NetcError:
    return error("wrong-file", f"line {number} of `{path}` {fault}", help=_FORMAT)


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (`resolve` would follow links)
