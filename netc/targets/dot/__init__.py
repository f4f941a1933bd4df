"""The graph in Graphviz's language, or as the picture that Graphviz makes of that."""

from __future__ import annotations

from dataclasses import dataclass

from netc.targets.settings import WithDType


@dataclass(frozen=True, kw_only=True)
class DotSettings(WithDType):
    name = "dot"
    suffixes = (".dot", ".svg", ".png", ".pdf")


SETTINGS = DotSettings
