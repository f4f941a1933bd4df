"""Everything that a user can choose. The command line and `netc.compile` both end here."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias

from netc.support.diagnostics import error, listing, suggest

StrPath: TypeAlias = str | os.PathLike[str]

CHOICES: dict[str, tuple[Any, ...]] = {
    "phase": ("TEST", "TRAIN"),
    "target": ("onnx", "torch", "triton", "caffe2", "caffe", "t7ios", "ir", "dot"),
    "opt": (0, 1, 2),
    "dtype": ("float32", "float16", "bfloat16"),
    "format": ("binary", "text", "short"),
    "input_order": ("bgr", "rgb"),
    "input_layout": ("nchw", "nhwc"),
}
_LISTS = ("outputs", "stages", "plugins", "ignore_fields", "image_inputs", "passes", "engines")


@dataclass(frozen=True)
class Options:
    """docs/command-line.md describes each field under the flag of the same name."""

    model: Path
    weights: Path | None = None

    # Which network the files stand for.
    input_shapes: Mapping[str, Sequence[int | str]] = field(default_factory=dict)
    outputs: Sequence[str] = ()
    phase: str = "TEST"
    stages: Sequence[str] = ()
    level: int = 0
    deploy: bool = False
    plugins: Sequence[StrPath] = ()
    seed: int = 0
    allow_missing_weights: bool = False
    ignore_fields: Sequence[str] = ()
    implied_crop: bool = False

    # Preprocessing to build in.
    mean: Sequence[float] | float | StrPath = ()
    scale: Sequence[float] | float = ()
    input_order: str = "bgr"
    input_layout: str = "nchw"
    image_inputs: Sequence[str] = ()

    # What to make of it.
    target: str = "onnx"
    opt: int = 1
    passes: Sequence[str] | None = None
    dtype: str = "float32"
    opset: int = 17
    name: str | None = None
    net_type: str | None = None
    format: str = "binary"
    reinit: str | None = None
    engines: Sequence[str] = ()
    device: str | None = None
    tf32: bool = False
    tune: bool = False
    tuning_file: StrPath | None = None

    @property
    def preprocesses(self) -> bool:
        reordered = (self.input_order, self.input_layout) != ("bgr", "nchw")
        return reordered or self.mean != () or self.scale != ()

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                words = [str(choice) for choice in choices]
                message = f"`{name}` is one of {listing(words)}, not {value!r}"
                raise error("bad-option", message, help=suggest(str(value), words))
        normal: dict[str, Any] = {name: _names(getattr(self, name)) for name in _LISTS}
        normal |= {"mean": _numbers(self.mean), "scale": _numbers(self.scale)}
        normal["input_shapes"] = {name: _shape(name, x) for name, x in self.input_shapes.items()}
        for name, value in normal.items():
            object.__setattr__(self, name, value)


def _names(value: Any) -> Any:
    """A lone name stands for a list of one, and not for its letters."""
    return (value,) if isinstance(value, str | os.PathLike) else value


def _numbers(value: Any) -> tuple[float, ...] | StrPath:
    if isinstance(value, str | os.PathLike):
        return value
    return tuple(map(float, value if isinstance(value, Iterable) else [value]))


def _shape(name: str, dims: Sequence[Any]) -> tuple[int | str, ...]:
    for dim in dims:
        is_symbol = isinstance(dim, str) and dim.isidentifier() and dim.isascii()
        if not is_symbol and not (isinstance(dim, Integral) and int(dim) > 0):
            message = f"the shape of `{name}` is made of positive numbers and words, not {dim!r}"
            raise error("bad-option", message, help="a size that varies is a word, such as `N`")
    return tuple(dim if isinstance(dim, str) else int(dim) for dim in dims)
