"""ONNX, in standard operators alone. Its runtime is onnxruntime."""

from __future__ import annotations

from dataclasses import dataclass

from netc.support.settings import option
from netc.targets.settings import WithInt8


@dataclass(frozen=True, kw_only=True)
class OnnxSettings(WithInt8):
    name = "onnx"
    suffixes = (".onnx",)

    opset: int = option(
        17, "--opset", metavar="N", type=int, help="onnx: 13 or later (default: 17)"
    )

    @property
    def leads_with_last_layer(self) -> bool:
        return True


SETTINGS = OnnxSettings
