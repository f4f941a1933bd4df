"""Weights files: a caffemodel of any generation, or HDF5. Only names and blobs are read."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from netc import extras
from netc.diagnostics import error
from netc.frontends.caffe.blobs import SavedBlob
from netc.frontends.caffe.schema import SCHEMA
from netc.frontends.identify import HDF5_MAGIC, is_text, open_model_file
from netc.proto import Message, wire
from netc.source import Source, Span


class Weights(NamedTuple):
    """Each layer's blobs by index, in the order of the file. A BlobProto is decoded on use."""

    path: Path
    layers: Mapping[str, Mapping[int, Message | SavedBlob]]


def find_weights(model: Path) -> Path | None:
    candidates = (model.with_suffix(suffix) for suffix in (".caffemodel", ".caffemodel.h5", ".h5"))
    return next((path for path in candidates if path != model and path.exists()), None)


def read_weights(path: Path) -> Weights:
    data = open_model_file(path)
    if data[: len(HDF5_MAGIC)] == HDF5_MAGIC:
        return Weights(path, _read_hdf5(path))
    if is_text(data):
        what = "text, not a caffemodel" if len(data) else "empty"
        raise error("wrong-file", f"the weights file `{path}` is {what}", Span(Source(str(path))))
    net = wire.read(SCHEMA["SavedNet"], str(path), data)
    layers: dict[str, Mapping[int, Message | SavedBlob]] = {}
    for layer in [*net.layer, *(old.get("layer") or old for old in net.layers)]:
        layers.pop(layer.name, None)  # of two with one name, Caffe loads the later
        layers[layer.name] = dict(enumerate(layer.blobs))
    if not layers:
        message = f"the weights file `{path}` has no layers"
        raise error(
            "wrong-file",
            message,
            net.whole,
            help="is it a solver state, a mean image or another format?",
        )
    return Weights(path, layers)


def _read_hdf5(path: Path) -> dict[str, Mapping[int, Message | SavedBlob]]:
    extras.require("reading HDF5 weights", "h5py")
    import h5py

    layers: dict[str, dict[int, Message | SavedBlob]] = {}

    # A `/` in a layer's name makes nested groups. A shared blob stands under its owner alone.
    def visit(name: str, item: Any) -> None:
        layer, _, index = name.rpartition("/")
        if isinstance(item, h5py.Dataset) and index.isdecimal():
            layers.setdefault(layer, {})[int(index)] = SavedBlob(np.asarray(item, np.float32))

    try:
        with h5py.File(path, "r") as file:
            if not isinstance(file.get("data"), h5py.Group):
                raise error(
                    "wrong-file", f"`{path}` is HDF5, but has no group `data` of Caffe weights"
                )
            file["data"].visititems(visit)
    except (OSError, RuntimeError, ValueError, TypeError, KeyError) as fault:
        raise error("damaged", f"`{path}` is truncated or damaged: {fault}") from None
    return dict(layers)
