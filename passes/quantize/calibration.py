"""All that the samples decide, and its file. docs/int8.md describes the format."""

from __future__ import annotations

import base64
import hashlib
import json
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from netc.ir import Array, Graph, ops
from netc.passes.context import Destination
from netc.passes.quantize.filters import Corrections
from netc.passes.quantize.grids import Grids
from netc.support import files
from netc.support.diagnostics import error

_FORMAT, _VERSION = "netc-calibration", 1


class Findings(NamedTuple):
    """What the calibration measured, for a person."""

    samples: int  # that it calibrated on
    held_out: int
    max_error: float
    error: float  # of the worst output
    output: str
    decisions: Sequence[str]
    left_in_float: Sequence[str]  # to keep the error


@dataclass(frozen=True)
class Calibration:
    weights: str  # the hash of the source's weights
    network: str  # that of the graph's structure, as the pass finds it
    findings: Findings
    grids: Grids
    layers: dict[int, Corrections]  # of the integer ones, by their place among the operations

    def to_bytes(self) -> list[bytes]:
        document = {
            "format": _FORMAT,
            "version": _VERSION,
            "weights": self.weights,
            "network": self.network,
            "findings": self.findings._asdict(),
            "grids": [_pack(array) for array in self.grids if array is not None],
            "layers": {str(place): [*map(_pack, each)] for place, each in self.layers.items()},
        }
        return files.json_bytes(document | {"checksum": _checksum(document)})

    @classmethod
    def read(cls, path: Path) -> Calibration:
        document = _document(path)
        return cls(
            document["weights"],
            document["network"],
            Findings(**document["findings"]),
            Grids(*_unpack(document["grids"], ("<f4", "u1", "<f4"))),
            {
                int(place): Corrections(*_unpack(each, ("i1", "<i4")))
                for place, each in document["layers"].items()
            },
        )


def weights_hash(source: Graph) -> str:
    """Of the parameters and the constants, such as a built-in mean, before any pass folds them."""
    digest = hashlib.sha256()
    for node in source.find(ops.Stored):
        digest.update(np.ascontiguousarray(node.op.array).data)
    return digest.hexdigest()


def network_hash(graph: Graph, target: Destination) -> str:
    """Of the ops, their wiring and their channels. Other extents are left out."""
    places = {node: place for place, node in enumerate(graph.operations)}
    lines: list[object] = [target.scales_channels, target.max_weight]
    for node in places:
        operands = [places.get(x.node, x.is_stored) for x in node.inputs]
        lines.append([node.op.kind, operands, [str(y.shape[1:2]) for y in node.outputs]])
    return _checksum(lines)


def _document(path: Path) -> dict[str, Any]:
    try:
        document: dict[str, Any] = json.loads(bytes(files.view(path)))
        is_calibration = document["format"] == _FORMAT
    except (ValueError, LookupError, TypeError, RecursionError):
        is_calibration = False
    if not is_calibration:
        message = f"`{path}` is neither a folder of samples nor a whole saved calibration"
        raise error("bad-calibration", message)
    if (version := document.get("version")) != _VERSION:
        message = f"`{path}` is a calibration of version {version}, and netc reads {_VERSION}"
        raise error("bad-calibration", message, help="upgrade netc, or calibrate again")
    if document.pop("checksum", None) != _checksum(document):
        message = f"`{path}` was changed after it was saved"
        raise error("bad-calibration", message, help="calibrate again")
    return document


def _checksum(document: object) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def _pack(array: Array) -> str:
    return base64.b64encode(zlib.compress(array.tobytes(), 9)).decode()


def _unpack(texts: Iterable[str], dtypes: Iterable[str]) -> list[Array]:
    pairs = zip(texts, dtypes, strict=False)
    return [np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype) for text, dtype in pairs]
