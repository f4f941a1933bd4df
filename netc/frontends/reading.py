"""The options that say which network the files stand for."""

from __future__ import annotations

import os
import re
from argparse import ArgumentTypeError
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from netc.passes.edits import Edits
from netc.support import limits
from netc.support.diagnostics import error, listing, suggest
from netc.support.settings import Settings, StrPath, as_tuple, comma_separated, option

if TYPE_CHECKING:
    from netc.ir import Blob

Shapes: TypeAlias = Mapping[str, Sequence[int | str]]

_PROPOSAL_RANGES: dict[str, tuple[type[float], int, int]] = {
    "pre_nms_topn": (int, 1, limits.BLOB_ELEMENTS),
    "post_nms_topn": (int, 1, limits.BLOB_ELEMENTS),
    "nms_thresh": (float, 0, 1),
    "min_size": (float, 0, limits.BLOB_ELEMENTS),
}


class Part(NamedTuple):
    """Some of a net's layers, by their positions in `Model.layers`, as a net of their own.

    Only a Caffe net can be given inner blobs. `input_shapes` has the shapes of those given.
    """

    layers: tuple[int, ...]
    given: tuple[Blob, ...]
    ends: tuple[Blob, ...]  # its outputs
    # As in Caffe, let a recurrent layer go on from its last run. Each hidden state is then one more
    # input, and version 1 of that blob is its final value.
    keeps_states: bool = False


def _parse_shape(text: str) -> tuple[str, list[int | str]]:
    name, _, sizes = text.rpartition("=")
    words = map(str.strip, comma_separated(sizes) if "," in sizes else _crossed(sizes))
    dims = [int(dim) if dim.isdecimal() else dim for dim in words]
    if not name or not all(dim.isidentifier() if isinstance(dim, str) else dim for dim in dims):
        raise ArgumentTypeError(f"write it as data=1x3x224x224 or data=N,3,H,W, not {text!r}")
    return name, dims


def _crossed(sizes: str) -> list[str]:
    """Splits `Nx3x224x224` into sizes. A lone word in lower case, such as `boxes`, stays whole."""
    is_word = not sizes or (
        sizes.isidentifier() and sizes.islower() and not re.search(r"x\d", sizes)
    )
    return comma_separated(sizes) if is_word else sizes.split("x")


def _checked_shapes(shapes: Shapes | Iterable[tuple[str, Sequence[Any]]]) -> Shapes:
    return {name: _checked_shape(name, dims) for name, dims in dict(shapes).items()}


def _checked_shape(name: str, dims: Sequence[Any]) -> tuple[int | str, ...]:
    for dim in dims:
        is_symbol = isinstance(dim, str) and dim.isidentifier() and dim.isascii()
        if not is_symbol and not (isinstance(dim, Integral) and int(dim) > 0):
            message = f"the shape of `{name}` is made of positive numbers and words, not {dim!r}"
            raise error("bad-option", message, help="a size that varies is a word, such as `N`")
    return tuple(dim if isinstance(dim, str) else int(dim) for dim in dims)


def _parse_blob(text: str) -> tuple[str, Path]:
    name, _, path = text.partition("=")
    if not name or not path:
        raise ArgumentTypeError(f"write it as conv1=table.npy or conv1:1=bias.npy, not {text!r}")
    return name, Path(path)


def _blob_sources(blobs: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Checks the values of `--set-blob`: each is a path or, from Python, an array."""
    sources: dict[str, Any] = {}
    for name, source in blobs.items() if isinstance(blobs, Mapping) else blobs:
        if name in sources:
            raise error("bad-option", f"`--set-blob` sets `{name}` twice")
        sources[str(name)] = Path(source) if isinstance(source, str | os.PathLike) else source
    return sources


def _parse_settings(text: str) -> list[tuple[str, float]]:
    try:
        pairs = (setting.split("=") for setting in comma_separated(text))
        return [(name, float(value)) for name, value in pairs]
    except ValueError:
        raise ArgumentTypeError(f"write it as post_nms_topn=300, not {text!r}") from None


def _checked_proposal(settings: Mapping[str, float]) -> dict[str, float]:
    checked: dict[str, float] = {}
    for name, value in dict(settings).items():
        if name not in _PROPOSAL_RANGES:
            message = f"`--proposal` takes {listing(_PROPOSAL_RANGES)}, not `{name}`"
            raise error("bad-option", message, help=suggest(name, _PROPOSAL_RANGES))
        kind, least, most = _PROPOSAL_RANGES[name]
        if not least <= value <= most or kind(value) != value:
            what = "a whole number" if kind is int else "a number"
            message = f"`--proposal {name}` is {what} from {least} to {most:,}, not {value:g}"
            raise error("bad-option", message)
        checked[name] = kind(value)
    return checked


@dataclass(frozen=True, kw_only=True)
class Reading(Settings):
    title = "the model"

    model: Path = option(
        Path(),
        metavar="MODEL",
        type=Path,
        normalise=Path,
        holds_paths=True,
        help="a prototxt, caffemodel, Darknet cfg, NetDef, .t7 or .t7ios",
    )
    weights: Path | None = option(
        None,
        "-w",
        "--weights",
        metavar="FILE",
        type=Path,
        normalise=Path,
        holds_paths=True,
        help="caffemodel, .weights, HDF5, safetensors or init net (default: the model's stem)",
    )
    input_shapes: Shapes = option(
        {},
        "--input-shape",
        metavar="NAME=1,3,H,W",
        action="append",
        type=_parse_shape,
        normalise=_checked_shapes,
        help="an input's sizes; a word stands for any size",
    )
    dynamic: bool = option(
        False,
        "--dynamic",
        action="store_true",
        help="any batch, height and width that the net allows",
    )
    outputs: Sequence[str] = option(
        (),
        "--outputs",
        metavar="A,B",
        action="extend",
        type=comma_separated,
        normalise=as_tuple,
        help="the blobs or layers to compute; layer:NAME is always the layer",
    )
    phase: str = option(
        "TEST",
        "--phase",
        type=str.upper,
        choices=("TEST", "TRAIN"),
        help="the net's phase (default: TEST)",
    )
    stages: Sequence[str] = option(
        (),
        "--stage",
        metavar="NAME",
        action="append",
        normalise=as_tuple,
        help="a stage of the net's state",
    )
    level: int = option(0, "--level", metavar="N", type=int, help="the level of the net's state")
    deploy: bool = option(
        False, "--deploy", action="store_true", help="strip losses, accuracy and labels"
    )
    plugins: Sequence[StrPath] = option(
        (),
        "--plugin",
        metavar="FILE_OR_MODULE",
        action="append",
        normalise=as_tuple,
        help="Python that defines custom layers",
    )
    seed: int = option(
        0, "--seed", metavar="N", type=int, help="for fillers and made-up inputs (default: 0)"
    )
    allow_missing_weights: bool = option(
        False,
        "--allow-missing-weights",
        action="store_true",
        help="use the filler where the weights lack a layer",
    )
    set_blobs: Mapping[str, Any] = option(
        {},
        "--set-blob",
        metavar="LAYER[:INDEX]=FILE.npy",
        action="append",
        type=_parse_blob,
        normalise=_blob_sources,
        holds_paths=True,
        help="a parameter's values, where callers set them after loading",
    )
    ignore_fields: Sequence[str] = option(
        (),
        "--ignore-field",
        metavar="NAME",
        action="append",
        normalise=as_tuple,
        help="accept an unknown field",
    )
    implied_crop: bool = option(
        False,
        "--implied-crop",
        action="store_true",
        help="let Crop align its bottoms, as HED and CRF-RNN do",
    )
    bn_blob: str | None = option(
        None,
        "--bn-blob",
        choices=("variance", "inverse-deviation"),
        help="what the fourth blob of a fork's `BN` holds",
    )
    bn_statistics: str | None = option(
        None,
        "--bn-statistics",
        choices=("stored", "batch"),
        help="which a five-blob BatchNorm uses, where `use_global_stats` and the phase disagree",
    )
    proposal: Mapping[str, float] = option(
        {},
        "--proposal",
        metavar="NAME=VALUE",
        action="extend",
        type=_parse_settings,
        normalise=_checked_proposal,
        help="a setting that a Python ProposalLayer kept outside the model",
    )

    # A front end makes no edit, but it need not object to what an edit is about to replace.
    edits: Edits = field(default_factory=Edits)
    # False for what only lists or draws the net: weights that lie nearby are then no obstacle.
    needs_values: bool = True
    part: Part | None = None
