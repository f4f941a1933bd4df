"""Finds the init net that goes with a predict net."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from netc.formats.caffe2.netdef import read_netdef
from netc.formats.caffe2.nets import Nets
from netc.formats.proto import Message
from netc.frontends.caffe2.wiring import weight_names
from netc.frontends.nearby import files_nearby, find_beside
from netc.frontends.reading import Reading
from netc.support import files
from netc.support.diagnostics import NetcError, listing

_HEAD = 1 << 12


def read_nets(options: Reading) -> Nets:
    model, ignored = options.model, options.ignore_fields
    predict, path = read_netdef(model, ignored), options.weights or _paired(model)
    if path is None:
        return Nets(predict, None, (model,))
    return Nets(predict, read_netdef(path, ignored), (model, path))


def init_net_advice(predict: Message, model: Path) -> str:
    """Names the files nearby that may be its init net. It is empty where there are none."""
    weights = [name.encode() for name in weight_names(predict)]
    found = [str(path) for path in files_nearby(model) if weights and _may_fill(path, weights)]
    return f"name it with `-w`; it may be {listing(found, 4)}" if found else ""


def _paired(model: Path) -> Path | None:
    """Finds the init net by the predict net's name, which in the first model zoo was `exec_net`."""
    stem = model.stem
    renamed = [re.sub("(?i)predict", word, stem) for word in ("init", "exec")]
    stems = [each for each in (f"{stem}.init", *renamed, f"{stem}_init") if each != stem]
    suffixes = (model.suffix, ".pb", ".pbtxt")
    return find_beside(model, (each + suffix for each in stems for suffix in suffixes))


def _may_fill(path: Path, weights: list[bytes]) -> bool:
    """Whether a file may be an init net, by its first fill or by its name."""
    if re.search(r"(?i)(init|exec).*\.pb", path.name):
        return True
    with suppress(NetcError):
        head = bytes(files.view(path)[:_HEAD]) if os.path.isfile(path) else b""  # noqa: PTH113
        return b"GivenTensorFill" in head and any(name in head for name in weights)
    return False
