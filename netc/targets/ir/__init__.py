"""The IR as text. Its runtime is the NumPy interpreter."""

from __future__ import annotations

from dataclasses import dataclass

from netc.targets.settings import WithInt8


@dataclass(frozen=True, kw_only=True)
class TextSettings(WithInt8):
    name = "ir"
    suffixes = (".ir",)


SETTINGS = TextSettings
