"""The target `ir`: what it spells, writes and runs."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from netc.ir import Array, Graph, interpreter
from netc.support.files import Files
from netc.targets.ir import TextSettings
from netc.targets.target import Target


class Text(Target[TextSettings]):
    def emit(self, graph: Graph, path: Path) -> Files:
        return {path: [str(graph).encode()]}

    def run(self, graph: Graph, path: Path, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return interpreter.run(graph, inputs)


TARGET = Text
