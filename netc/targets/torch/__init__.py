"""PyTorch source with its weights in safetensors. Writing them imports no torch."""

from __future__ import annotations

from dataclasses import dataclass

from netc.targets.settings import WithDType


@dataclass(frozen=True, kw_only=True)
class TorchSettings(WithDType):
    name = "torch"
    suffixes = (".py",)


SETTINGS = TorchSettings
