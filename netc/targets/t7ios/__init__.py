"""A torch2ios file: one chain of the eleven modules that the format has."""

from __future__ import annotations

from dataclasses import dataclass

from netc.targets.settings import TargetSettings


@dataclass(frozen=True, kw_only=True)
class T7iosSettings(TargetSettings):
    name = "t7ios"
    suffixes = (".t7ios",)


SETTINGS = T7iosSettings
