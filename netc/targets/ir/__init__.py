"""The IR as text. Its runtime is the NumPy interpreter."""

from __future__ import annotations

from dataclasses import dataclass

from netc.targets.settings import WithDType


@dataclass(frozen=True, kw_only=True)
class TextSettings(WithDType):
    name = "ir"
    suffixes = (".ir",)


SETTINGS = TextSettings
