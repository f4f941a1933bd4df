"""One C file with its own kernels, its header and its weights. It needs no runtime."""

from __future__ import annotations

from dataclasses import dataclass

from netc.support.settings import option
from netc.targets.settings import WithEngines


@dataclass(frozen=True, kw_only=True)
class CSettings(WithEngines):
    name = "c"
    suffixes = (".c",)

    embed_weights: bool = option(
        False, "--embed-weights", action="store_true", help="c: put the weights into the source"
    )

    @property
    def takes_uint8(self) -> bool:
        return True


SETTINGS = CSettings
