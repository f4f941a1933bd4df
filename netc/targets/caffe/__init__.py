"""A prototxt in current syntax, and its caffemodel. Their runtime is what CAFFE_PYTHON names."""

from __future__ import annotations

from dataclasses import dataclass

from netc.targets.settings import TargetSettings


@dataclass(frozen=True, kw_only=True)
class CaffeSettings(TargetSettings):
    name = "caffe"
    suffixes = (".prototxt",)


SETTINGS = CaffeSettings
