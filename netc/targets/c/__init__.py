"""One C file with its own kernels, its header and its weights. It needs no runtime."""

from __future__ import annotations

from dataclasses import dataclass

from netc.support.settings import option
from netc.targets.settings import WithEngines, WithInt8


@dataclass(frozen=True, kw_only=True)
class CSettings(WithEngines, WithInt8):
    name = "c"
    suffixes = (".c",)

    embed_weights: bool = option(
        False, "--embed-weights", action="store_true", help="c: put the weights into the source"
    )

    @property
    def io_precision(self) -> str:
        return "float32"


SETTINGS = CSettings
