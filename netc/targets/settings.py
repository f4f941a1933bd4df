"""The options that several targets share. A target takes those that its settings inherit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from netc.support.settings import Settings, as_tuple, option


@dataclass(frozen=True, kw_only=True)
class TargetSettings(Settings):
    title = "the target"

    name: ClassVar[str]
    # Those that suit its main output. The first is the default, and is empty for a folder.
    suffixes: ClassVar[tuple[str, ...]]

    @property
    def precision(self) -> str:
        """The float type whose rounding the results show."""
        return "float32"

    @property
    def io_precision(self) -> str:
        """The float type of the inputs and outputs."""
        return "float32"

    @property
    def takes_uint8(self) -> bool:
        return False

    @property
    def leads_with_last_layer(self) -> bool:
        """Whether the last layer's output comes first, unless the user gave an order."""
        return False


@dataclass(frozen=True, kw_only=True)
class WithDType(TargetSettings):
    dtype: str = option(
        "float32",
        "--dtype",
        choices=("float32", "float16", "bfloat16"),
        help="the type to compute in (default: float32)",
    )
    float32_io: bool = option(
        False,
        "--float32-io",
        action="store_true",
        help="keep the inputs and outputs in float32, whatever --dtype is",
    )

    @property
    def precision(self) -> str:
        return self.dtype

    @property
    def io_precision(self) -> str:
        return "float32" if self.float32_io else self.dtype

    @property
    def takes_uint8(self) -> bool:
        return True


@dataclass(frozen=True, kw_only=True)
class WithEngines(TargetSettings):
    engines: Sequence[str] = option(
        (),
        "--engine",
        metavar="[OP=]NAME",
        action="append",
        normalise=as_tuple,
        help="the engine of all ops, or of one type",
    )


@dataclass(frozen=True, kw_only=True)
class WithDevice(TargetSettings):
    device: str | None = option(None, "--device", metavar="cuda:0", help="the device")
