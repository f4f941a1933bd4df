"""What the user asked to change. Each of these passes runs exactly once."""

from __future__ import annotations

import os
from argparse import ArgumentTypeError
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from netc.support.diagnostics import error
from netc.support.settings import Settings, StrPath, as_tuple, option

_MOST_ROWS = 1_000_000


def _parse_numbers(text: str) -> list[float]:
    try:
        return [float(Fraction(number)) for number in text.split(",")]
    except (ValueError, ArithmeticError):
        raise ArgumentTypeError(f"expected numbers with commas between, not {text!r}") from None


def _parse_mean(text: str) -> list[float] | Path:
    try:
        return _parse_numbers(text)
    except ArgumentTypeError:
        return Path(text)


def _numbers(value: Any) -> tuple[float, ...]:
    is_several = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(map(float, value if is_several else [value]))


def _numbers_or_path(value: Any) -> tuple[float, ...] | StrPath:
    return value if isinstance(value, str | os.PathLike) else _numbers(value)


def _boxes_or_rows(value: Any) -> str | int:
    if value == "boxes":
        return "boxes"
    if not (str(value).isdecimal() and 0 < int(value) <= _MOST_ROWS):
        message = f"`--detections` is `boxes`, or from 1 to {_MOST_ROWS:,} rows"
        raise error("bad-option", f"{message}, not `{value}`")
    return int(value)


@dataclass(frozen=True, kw_only=True)
class Edits(Settings):
    title = "changes to build in"

    mean: Sequence[float] | StrPath = option(
        (),
        "--mean",
        metavar="B,G,R|FILE",
        type=_parse_mean,
        normalise=_numbers_or_path,
        holds_paths=True,
        help="subtract numbers, a binaryproto or a .npy",
    )
    scale: Sequence[float] = option(
        (),
        "--scale",
        metavar="X",
        type=_parse_numbers,
        normalise=_numbers,
        help="then multiply, by 1/255 for instance",
    )
    input_order: str = option(
        "bgr",
        "--input-order",
        choices=("bgr", "rgb"),
        help="the order of the caller's channels (default: bgr)",
    )
    input_layout: str = option(
        "nchw",
        "--input-layout",
        choices=("nchw", "nhwc"),
        help="the layout of the caller's image (default: nchw)",
    )
    input_dtype: str = option(
        "float",
        "--input-dtype",
        choices=("float", "uint8"),
        help="the type of the caller's pixels (default: float)",
    )
    image_inputs: Sequence[str] = option(
        (),
        "--image-input",
        metavar="NAME",
        action="append",
        normalise=as_tuple,
        help="where several inputs could be the image",
    )
    detections: str | int | None = option(
        None,
        "--detections",
        metavar="boxes|ROWS",
        normalise=_boxes_or_rows,
        help="end an SSD before its NMS, or pad it to so many rows an image",
    )
    name: str | None = option(None, "--name", help="the net's name")
    reinit: str | None = option(
        None,
        "--reinit",
        metavar="PATTERN",
        nargs="?",
        const="*",
        help="fresh fills for all layers, or those that match",
    )

    @property
    def preprocesses(self) -> bool:
        form = self.input_order, self.input_layout, self.input_dtype
        return form != ("bgr", "nchw", "float") or self.mean != () or self.scale != ()
