"""The flags that commands share. Each one's destination is a field of `Options`."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import fields
from fractions import Fraction
from pathlib import Path
from typing import Any

from netc.cli import console
from netc.driver.options import CHOICES, Options


def add_model(parser: argparse.ArgumentParser, **model: Any) -> None:
    """Which network the files stand for, and how to talk about it."""
    parser.add_argument(
        "model",
        type=Path,
        metavar="MODEL",
        help="a prototxt, caffemodel, NetDef or .t7ios",
        **model,
    )
    add = _adder(parser, "the model")
    add(
        "-w",
        "--weights",
        type=Path,
        metavar="FILE",
        help="caffemodel, HDF5 or init net (default: the model's stem)",
    )
    add(
        "--input-shape",
        dest="input_shapes",
        action="append",
        type=_shape,
        metavar="NAME=1,3,H,W",
        help="a word is a symbol",
    )
    add("--outputs", action="extend", type=_names, metavar="A,B", help="the blobs to compute")
    add("--phase", type=str.upper, help="the net's phase (default: TEST)")
    add(
        "--stage", dest="stages", action="append", metavar="NAME", help="a stage of the net's state"
    )
    add("--level", type=int, metavar="N", help="the level of the net's state")
    add("--deploy", action="store_true", help="strip losses, accuracy and labels")
    add(
        "--plugin",
        dest="plugins",
        action="append",
        metavar="FILE_OR_MODULE",
        help="Python that defines custom layers",
    )
    add("--seed", type=int, metavar="N", help="for fillers and made-up inputs (default: 0)")
    add(
        "--allow-missing-weights",
        action="store_true",
        help="use the filler where the weights lack a layer",
    )
    add(
        "--ignore-field",
        dest="ignore_fields",
        action="append",
        metavar="NAME",
        help="accept an unknown field",
    )
    add(
        "--implied-crop",
        action="store_true",
        help="let Crop align its bottoms, as HED and CRF-RNN do",
    )

    add = _adder(parser, "preprocessing to build in")
    add(
        "--mean", type=_mean, metavar="B,G,R|FILE", help="subtract numbers, a binaryproto or a .npy"
    )
    add("--scale", type=_numbers, metavar="X", help="then multiply, by 1/255 for instance")
    add("--input-order", help="the order of the caller's channels (default: bgr)")
    add("--input-layout", help="the layout of the caller's image (default: nchw)")
    add(
        "--image-input",
        dest="image_inputs",
        action="append",
        metavar="NAME",
        help="where several inputs could be the image",
    )
    console.add_flags(parser)


def add_optimisation(parser: argparse.ArgumentParser) -> None:
    add = _adder(parser, "optimisation")
    add(
        "-O",
        dest="opt",
        type=int,
        help="0 only lowers, 1 keeps every parameter (default), 2 folds and fuses",
    )
    add("--passes", type=_names, metavar="A,B", help="run these in place of the level's")
    add("--dtype", help="the type to compute in (default: float32)")


def add_target(parser: argparse.ArgumentParser) -> None:
    add_optimisation(parser)
    add = _adder(parser, "the target")
    add("--target", help="what to write (default: onnx)")
    add("--name", help="the net's name")
    add(
        "--reinit",
        nargs="?",
        const="*",
        metavar="PATTERN",
        help="fresh fills for all layers, or those that match",
    )
    add("--opset", type=int, metavar="N", help="onnx: 13 or later (default: 17)")
    add("--format", help="caffe2: how to write the nets (default: binary)")
    add("--net-type", metavar="TYPE", help="caffe2: the executor")
    add(
        "--engine",
        dest="engines",
        action="append",
        metavar="[OP=]NAME",
        help="the engine of all ops, or of one type",
    )
    add("--device", metavar="cuda:0", help="the device")
    add("--tf32", action="store_true", help="triton: let float32 products round to TF32")
    add("--tune", action="store_true", help="triton: measure on the GPU, and save the tuning file")
    add("--tuning-file", type=Path, metavar="FILE", help="triton: the choices of an earlier --tune")


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input",
        dest="inputs",
        action="append",
        default=[],
        metavar="NAME=FILE",
        help=".npy, binaryproto, .t7iosb or an image",
    )


def options(args: argparse.Namespace, **overrides: Any) -> Options:
    given = {field.name: getattr(args, field.name, None) for field in fields(Options)}
    given["input_shapes"] = dict(given["input_shapes"] or ())
    return Options(
        **{name: value for name, value in (given | overrides).items() if value is not None}
    )


def _adder(parser: argparse.ArgumentParser, title: str) -> Callable[..., None]:
    group = parser.add_argument_group(title)

    def add(*flags: str, **settings: Any) -> None:
        action = group.add_argument(*flags, **settings)
        action.choices = CHOICES.get(action.dest)

    return add


def _names(text: str) -> list[str]:
    return [name for name in text.split(",") if name]


def _shape(text: str) -> tuple[str, list[int | str]]:
    name, _, sizes = text.rpartition("=")
    dims = [int(dim) if dim.isdecimal() else dim for dim in map(str.strip, _names(sizes))]
    if not name or not all(dim.isidentifier() if isinstance(dim, str) else dim for dim in dims):
        raise argparse.ArgumentTypeError(
            f"write it as data=1,3,224,224 or data=N,3,H,W, not {text!r}"
        )
    return name, dims


def _numbers(text: str) -> list[float]:
    try:
        return [float(Fraction(number)) for number in text.split(",")]
    except (ValueError, ArithmeticError):
        raise argparse.ArgumentTypeError(
            f"expected numbers with commas between, not {text!r}"
        ) from None


def _mean(text: str) -> list[float] | Path:
    try:
        return _numbers(text)
    except argparse.ArgumentTypeError:
        return Path(text)
