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
    if value in ("boxes", "all"):
        return str(value)
    if not (str(value).isdecimal() and 0 < int(value) <= _MOST_ROWS):
        message = f"`--detections` is `boxes`, `all`, or from 1 to {_MOST_ROWS:,} rows"
        raise error("bad-option", f"{message}, not `{value}`")
    return int(value)


def _thresholds(value: Any) -> tuple[float, ...]:
    if (numbers := _numbers(value)) and not (
        len(numbers) == 2 and all(0 <= x <= 1 for x in numbers)
    ):
        raise error("bad-option", "`--thresholds` takes two numbers from 0 to 1, as in 0.25,0.45")
    return numbers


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
    input_order: str | None = option(
        None,
        "--input-order",
        choices=("bgr", "rgb"),
        help="the order of the caller's channels (default: the model's; bgr in Caffe)",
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
        metavar="boxes|all|ROWS",
        normalise=_boxes_or_rows,
        help="end an SSD or a YOLO before its NMS, after it, or in so many rows an image",
    )
    thresholds: Sequence[float] = option(
        (),
        "--thresholds",
        metavar="SCORE,OVERLAP",
        type=_parse_numbers,
        normalise=_thresholds,
        help="for the NMS after Darknet's heads (default: 0.25,0.45)",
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

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.thresholds and self.detections == "boxes":
            raise error("bad-option", "`--detections boxes` has no NMS for `--thresholds` to set")
        if self.thresholds and self.detections is None:
            object.__setattr__(self, "detections", "all")

    @property
    def preprocesses(self) -> bool:
        form = self.input_order, self.input_layout, self.input_dtype
        return form != (None, "nchw", "float") or self.mean != () or self.scale != ()
