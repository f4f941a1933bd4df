"""What a target loads into its runtime."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from netc.ir import Graph


class Artifact:
    """A compiled graph and its output: an existing file, or a function that saves it in a folder.

    It is saved only if a runtime asks for `path`, and is removed with this object.
    """

    def __init__(self, graph: Graph, file: Path | Callable[[Path], Path]) -> None:
        self.graph, self._file = graph, file
        self.is_existing = isinstance(file, Path)

    @cached_property
    def path(self) -> Path:
        if isinstance(self._file, Path):
            return self._file
        folder = tempfile.mkdtemp(prefix="netc-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return self._file(Path(folder))
