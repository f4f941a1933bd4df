"""The options that several targets share. A target takes those that its settings inherit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from netc.passes.quantize import MAX_ERROR
from netc.support.diagnostics import error
from netc.support.settings import Settings, StrPath, as_tuple, option


@dataclass(frozen=True, kw_only=True)
class TargetSettings(Settings):
    title = "the target"

    name: ClassVar[str]
    # Those that suit its main output. The first is the default, and is empty for a folder.
    suffixes: ClassVar[tuple[str, ...]]

    @property
    def precision(self) -> str:
        """The type whose rounding the results show."""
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
        choices=("float32", "float16", "bfloat16", "int8"),
        help="the type to compute in (default: float32)",
    )
    float32_io: bool = option(
        False,
        "--float32-io",
        action="store_true",
        help="keep the inputs and outputs in float32, whatever --dtype is",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dtype == "int8" and not isinstance(self, WithInt8):
            message = f"the target `{self.name}` has no int8"
            raise error("bad-option", message, help="`c` and `onnx` have it")

    @property
    def precision(self) -> str:
        return self.dtype

    @property
    def io_precision(self) -> str:
        return "float32" if self.float32_io or self.dtype == "int8" else self.dtype

    @property
    def takes_uint8(self) -> bool:
        return True


def _named_path(path: StrPath) -> Path:
    if path == "":  # as from an unset shell variable; `Path` would make it the current folder
        raise ValueError
    return Path(path)


def _share(value: float) -> float:
    if not 0 < (share := float(value)) < math.inf:
        raise ValueError
    return share


@dataclass(frozen=True, kw_only=True)
class WithInt8(WithDType):
    calibrate: Path | None = option(
        None,
        "--calibrate",
        metavar="FOLDER",
        normalise=_named_path,
        holds_paths=True,
        help="int8: a folder of samples like the real inputs, or a saved calibration",
    )
    max_error: float | None = option(
        None,
        "--max-error",
        metavar="SHARE",
        type=float,
        normalise=_share,
        help=f"int8: the relative L2 error that an output may have (default: {MAX_ERROR})",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dtype == "int8" and self.calibrate is None:
            advice = "add `--calibrate FOLDER`, with two dozen inputs like the real ones"
            raise error("bad-option", "`--dtype int8` needs samples to calibrate on", help=advice)
        if self.dtype != "int8" and (self.calibrate or self.max_error):
            flag = "--calibrate" if self.calibrate else "--max-error"
            raise error("bad-option", f"`{flag}` needs `--dtype int8`")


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
