"""Reads, writes and finds golden sets. docs/golden.md describes the format."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import netc
from netc.driver.options import DECLARED, NETWORK_GROUPS, Options, declared_in
from netc.driver.stored import options_from_json, options_to_json
from netc.support import files
from netc.support.diagnostics import NetcError, error
from netc.support.files import json_bytes

INDEX = "golden.json"
PARAMETERS = "parameters.txt"
LEVELS = ("O0.ir", "O1.ir", "O2.ir")

_FORMAT, _VERSION = "netc-golden", 3


@dataclass
class Pin:
    """A file that is shipped."""

    options: dict[str, Any]  # of its build, as JSON
    sha256: dict[str, str]  # of it and its companions, by name


@dataclass
class GoldenSet:
    folder: Path
    network: dict[str, Any]  # options, as JSON
    tolerance: float
    from_dump: bool  # netc cannot make these numbers again, so it never replaces them
    builds: dict[str, dict[str, Any]] = field(default_factory=dict)  # options by file name
    samples: list[str] = field(default_factory=lambda: [""])  # their names, for messages
    pins: dict[str, Pin] = field(default_factory=dict)  # by the file's path from the set
    writer: str = netc.__version__  # empty in a set of version 1

    @classmethod
    def read(cls, folder: Path) -> GoldenSet:
        path = folder / INDEX
        try:
            index = json.loads(bytes(files.view(path)))
            if index["format"] != _FORMAT:
                raise ValueError("it is another kind of file")
            if index["version"] > _VERSION:
                message = f"`{path}` has version {index['version']}; netc reads up to {_VERSION}"
                raise error("newer-format", message, help="upgrade netc")
            from_dump = {"netc": False, "dump": True}[index["numbers"]]
            golden = cls(
                folder, index["network"], float(index["tolerance"]), from_dump, index["builds"]
            )
            golden.writer = ""
            if index["version"] > 1:
                golden.writer, golden.samples = str(index["netc"]), index["samples"]
                if not isinstance(golden.samples, list) or not golden.samples:
                    raise ValueError("it lists no samples")
            if index["version"] > 2:
                golden.pins = {name: Pin(**pin) for name, pin in index["pins"].items()}
            for name in golden.builds:
                if not re.fullmatch(r"\w+-O\d[\w-]*\.txt", name):
                    raise ValueError(f"`{name}` is not the name of a build")
            pinned = [pin.options for pin in golden.pins.values()]
            for options in (golden.network, *golden.builds.values(), *pinned):
                if unknown := options.keys() - DECLARED.keys():
                    raise ValueError(f"netc has no option `{min(unknown)}`")
            for options in pinned:
                golden.options_for(options)
            golden.options()
        except KeyError as fault:
            raise _damaged(path, f"it lacks or misspells {fault}") from None
        except (ValueError, TypeError, AttributeError, RecursionError) as fault:
            raise _damaged(path, str(fault)) from None
        return golden

    @staticmethod
    def split(options: Options, folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
        """Splits options into those that choose the network and those that build it, as JSON."""
        stored, names = options_to_json(options.recorded(), folder), declared_in(*NETWORK_GROUPS)
        network = {name: value for name, value in stored.items() if name in names}
        build = {name: value for name, value in stored.items() if name not in names}
        return network, {"target": options.target, "opt": options.build.opt} | build

    def options(self) -> dict[str, Options]:
        """The options of each level and build, by its file name. The first is unoptimised."""
        levels = {name: {"target": "ir", "opt": opt} for opt, name in enumerate(LEVELS)}
        return {name: self.options_for(build) for name, build in (levels | self.builds).items()}

    def options_for(self, build: dict[str, Any]) -> Options:
        return options_from_json(self.network | build, self.folder)

    @property
    def numbers(self) -> dict[str, str]:
        """The name of each sample, by the file that holds its numbers."""
        return {numbers_file(index): sample for index, sample in enumerate(self.samples)}

    def text(self, name: str) -> str | None:
        """Reads a recorded text, whichever line ends a checkout gave it."""
        path = self.folder / name
        return path.read_text("utf-8", "replace") if path.is_file() else None

    def save(self, contents: Mapping[str, Iterable[files.Chunk]], sources: list[Path]) -> None:
        """Writes `contents` and the index. The caller has checked that they are the set's files."""
        index = {
            "format": _FORMAT,
            "version": _VERSION,
            "netc": netc.__version__,
            "network": self.network,
            "numbers": "dump" if self.from_dump else "netc",
            "samples": self.samples,
            "tolerance": self.tolerance,
            "builds": dict(sorted(self.builds.items())),
            "pins": {name: asdict(pin) for name, pin in sorted(self.pins.items())},
        }
        contents = {**contents, INDEX: json_bytes(index)}
        paths = {self.folder / name: data for name, data in contents.items()}
        # A link leads out of the set, to a file that is not netc's to replace.
        own = [path for path in paths if not path.is_symlink()]
        files.save(paths, sources=sources, typed=own)


def numbers_file(index: int) -> str:
    return f"numbers-{index + 1}.npz" if index else "numbers.npz"


def find_sets(path: Path) -> list[Path]:
    """The folders of the sets in or under a folder, or of a model's sets near it or under here."""
    if path.is_dir():
        found = list(_sets_under(path))
    elif path.name == INDEX or not path.exists():
        found = [path.parent] if path.exists() else []
    else:
        near = {
            folder.resolve(): folder
            for root in (path.parent, Path())
            for folder in _sets_under(root)
        }
        found = [folder for folder in near.values() if _model_of(folder) == path.resolve()]
    if not found:
        message = f"there is no golden set {'for' if path.is_file() else 'in'} `{path}`"
        raise error("no-golden", message, help="make one with `netc golden record MODEL`")
    return found


def is_set(folder: Path) -> bool:
    """Whether the `golden.json` here is netc's, even if damaged. Other tools write one too."""
    return (folder / LEVELS[0]).exists() or _FORMAT.encode() in bytes(files.view(folder / INDEX))


def _sets_under(root: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if INDEX in names and is_set(Path(folder)):
            yield Path(folder)


def _model_of(folder: Path) -> Path:
    return GoldenSet.read(folder).options()[LEVELS[0]].reading.model.resolve()


def _damaged(path: Path, reason: str) -> NetcError:
    return error("damaged", f"`{path}` is not a golden set's index: {reason}")
