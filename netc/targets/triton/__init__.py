"""Fused Triton kernels, with their weights in safetensors. Writing them imports no torch."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from netc.support.settings import option
from netc.targets.settings import WithDevice, WithDType, WithEngines


@dataclass(frozen=True, kw_only=True)
class TritonSettings(WithDType, WithEngines, WithDevice):
    name = "triton"
    suffixes = (".py",)

    tf32: bool = option(
        False, "--tf32", action="store_true", help="triton: let float32 products round to TF32"
    )
    tune: bool = option(
        False,
        "--tune",
        action="store_true",
        is_recorded=False,
        help="triton: measure on the GPU, and save the tuning file",
    )
    tuning_file: Path | None = option(
        None,
        "--tuning-file",
        metavar="FILE",
        type=Path,
        normalise=Path,
        holds_paths=True,
        help="triton: the choices of an earlier --tune",
    )

    @property
    def precision(self) -> str:
        # TF32 keeps as many digits as float16.
        return "float16" if self.tf32 and self.dtype == "float32" else self.dtype


SETTINGS = TritonSettings
