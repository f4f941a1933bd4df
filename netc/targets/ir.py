"""The IR as text. Its runtime is the NumPy interpreter."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from netc.ir import Array, Graph, interpreter
from netc.support.files import Files
from netc.targets import Target


class Text(Target):
    suffix = ".ir"
    honours = ("dtype",)

    def emit(self, graph: Graph, path: Path) -> Files:
        return {path: [str(graph).encode()]}

    def run(self, graph: Graph, path: Path, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return interpreter.run(graph, inputs)


TARGET = Text
