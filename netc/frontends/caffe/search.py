"""Finds the weights of a prototxt, so that fillers never run where trained values lie in sight."""

from __future__ import annotations

import mimetypes
import os
import re
import shlex
from collections.abc import Collection
from pathlib import Path

from netc.formats import archives, safetensors
from netc.formats.caffe.weights import read_weights
from netc.frontends.nearby import files_nearby, find_beside, stem_of
from netc.support.diagnostics import NetcError, error, listing

_SUFFIXES = (".caffemodel", ".caffemodel.h5", ".h5")
_SURE = r"\.(caffemodel|h5|hdf5)\b"
# Weights also go by other suffixes, and the snapshots of early Caffe by none.
_LIKELY = re.compile(
    rf"{_SURE}|caffemodel|\.(model|weights?|params|bin|binaryproto|dat|pb|safetensors)$"
    r"|\.(t?gz|bz2|xz|zip|tar)$|^[^.]+$",
    re.IGNORECASE,
)
_PEEK_BYTES, _GLANCE_BYTES = 1 << 22, 1 << 16
_FILLERS = "`--allow-missing-weights` or a bare `--reinit` runs the net on its fillers"


def find_weights(model: Path) -> Path | None:
    """The file of the same stem."""
    stems = dict.fromkeys((model.stem, stem_of(model)))
    return find_beside(model, (stem + suffix for stem in stems for suffix in _SUFFIXES))


def passed_over(model: Path, layers: Collection[str]) -> NetcError | None:
    """Returns an error if a file nearby may hold the weights of these layers."""
    stems = "|".join(re.escape(stem_of(path)) for path in (model, Path(os.path.realpath(model))))
    holders = []
    for path in files_nearby(model):
        is_namesake = re.match(f"({stems}){_SURE}", path.name, re.IGNORECASE)
        if not (is_namesake or _is_candidate(path, layers)):
            continue
        try:
            if _holds_any(path, layers):
                holders.append(path)
        except NetcError as failure:
            lacks_reader = (
                failure.diagnostics[0].code == "missing-extra" and "caffemodel" in path.name
            )
            is_likely = _LIKELY.search(path.name)  # an ONNX file names the layers too
            if is_namesake or lacks_reader or (is_likely and _mentions_any(path, layers)):
                return _unreadable(failure, path)
    if not holders:
        return None
    verb = "holds" if len(holders) == 1 else "hold"
    message = f"no weights were given, but {listing(map(str, holders))} {verb} layers of this net"
    advice = f"pass `-w {shlex.quote(str(holders[0]))}`; {_FILLERS}"
    return error("weights-nearby", message, help=advice)


def _is_candidate(path: Path, layers: Collection[str]) -> bool:
    if _LIKELY.search(path.name):
        return os.path.isfile(path)  # noqa: PTH113 (never raises)
    is_known = path.suffix.lower() in mimetypes.types_map  # which spares a folder of images
    return not is_known and os.path.isfile(path) and _mentions_any(path, layers, _GLANCE_BYTES)  # noqa: PTH113


def _holds_any(path: Path, layers: Collection[str]) -> bool:
    if not safetensors.is_safetensors(path):
        weights = read_weights(path)
        return not weights.is_untrained and any(name in weights.layers for name in layers)
    tensors = safetensors.read(path)
    if tensors.is_untrained or tensors.is_packed:
        return False
    modules = {_letters(name.partition(".")[0]) for name in tensors.arrays}
    return any(_letters(name) in modules for name in layers)


def _letters(name: str) -> str:
    """Strips all but letters and digits, to match a layer's name with its PyTorch module's."""
    return re.sub(r"[\W_]", "", name)


def _mentions_any(path: Path, layers: Collection[str], size: int = _PEEK_BYTES) -> bool:
    """Whether a file, perhaps packed or damaged, names one of these layers as a caffemodel does."""
    head = archives.peek(path, size, member=".caffemodel")
    # The tag of `name` in a current or a V1 layer, its length, and the name.
    names = [name.encode(errors="replace") for name in layers if name][:8]
    fields = (bytes([tag, len(name) % 128]) + name for name in names for tag in (0x0A, 0x22))
    return any(field in head for field in fields)


def _unreadable(failure: NetcError, path: Path) -> NetcError:
    cause = failure.diagnostics[0]
    message = f"no weights were given, and netc cannot use `{path}`: {cause.message}"
    return error("weights-nearby", message, help="; ".join(filter(None, (cause.help, _FILLERS))))
