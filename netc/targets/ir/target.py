"""The target `ir`: what it spells, writes and runs."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from netc.ir import Graph, interpreter
from netc.support.files import Files
from netc.targets.artifact import Artifact
from netc.targets.ir import TextSettings
from netc.targets.target import Runner, Target


class Text(Target[TextSettings]):
    @property
    def scales_channels(self) -> bool:
        return True

    def emit(self, graph: Graph, path: Path) -> Files:
        return {path: [str(graph).encode()]}

    def runner(self, artifact: Artifact, threads: int = 0) -> Runner:
        return partial(interpreter.run, artifact.graph)


TARGET = Text
