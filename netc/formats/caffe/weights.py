"""Weights files: a caffemodel of any generation, or HDF5. Only names and blobs are read."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from netc.formats.caffe.blobs import SavedBlob
from netc.formats.caffe.schema import SCHEMA, UNTRAINED_SUFFIX
from netc.formats.identify import HDF5_MAGIC, is_text, open_model_file
from netc.formats.proto import Message, wire
from netc.support import extras, limits
from netc.support.diagnostics import error
from netc.support.source import Source, Span


class Weights(NamedTuple):
    """Each layer's blobs by index, in the order of the file. A BlobProto is decoded on use."""

    path: Path
    layers: Mapping[str, Mapping[int, Message | SavedBlob]]
    is_unreadable: bool = False  # so that a layer which it lacks is no fault of its own
    inverse_bn: frozenset[str] = frozenset()  # layers of a fork whose BN stores inverse deviations
    structure: Sequence[Message] = ()  # all layers of a current caffemodel, with their wiring
    is_untrained: bool = False


def read_weights(path: Path) -> Weights:
    data = open_model_file(path)
    if data[: len(HDF5_MAGIC)] == HDF5_MAGIC:
        return Weights(path, _read_hdf5(path, data))
    if is_text(data):
        what = "text, not a caffemodel" if len(data) else "empty"
        raise error("wrong-file", f"the weights file `{path}` is {what}", Span(Source(str(path))))
    net = wire.read(SCHEMA["SavedNet"], str(path), data)
    layers: dict[str, Mapping[int, Message | SavedBlob]] = {}
    for layer in [*net.layer, *(old.get("layer") or old for old in net.layers)]:
        if layer.blobs:
            layers.pop(layer.name, None)  # of two with one name, Caffe loads the later
            layers[layer.name] = dict(enumerate(layer.blobs))
    if not (net.layer or net.layers):
        advice = "is it a solver state, a mean image or another format?"
        message = f"the weights file `{path}` has no layers"
        raise error("wrong-file", message, net.whole, help=advice)
    inverse_bn = frozenset(layer.name for layer in net.layer if layer.has("inverse_bn_param"))
    return Weights(
        path,
        layers,
        inverse_bn=inverse_bn,
        structure=net.layer,
        is_untrained=net.name.endswith(UNTRAINED_SUFFIX),
    )


def _read_hdf5(path: Path, data: memoryview) -> dict[str, dict[int, SavedBlob]]:
    extras.require("reading HDF5 weights", "h5py")
    import h5py

    source = io.BytesIO(data.obj) if isinstance(data.obj, bytes) else path
    try:
        with h5py.File(source, "r") as file:
            if not isinstance(file.get("data"), h5py.Group):
                message = f"`{path}` is HDF5, but has no group `data` of Caffe weights"
                raise error("wrong-file", message)
            items: dict[str, Any] = {}
            file["data"].visititems(items.__setitem__)
            datasets = {name: x for name, x in items.items() if isinstance(x, h5py.Dataset)}
            return _blobs_in(path, len(data), datasets)
    except (OSError, RuntimeError, ValueError, TypeError, KeyError, OverflowError) as fault:
        raise error("damaged", f"`{path}` is truncated or damaged: {fault}") from None


def _blobs_in(
    path: Path, length: int, datasets: Mapping[str, Any]
) -> dict[str, dict[int, SavedBlob]]:
    """Groups HDF5 datasets by layer and index.

    A `/` in a layer's name makes nested groups. A shared blob stands under its owner alone.
    """
    size = sum(4 * (dataset.size or 0) for dataset in datasets.values())
    if size > length + limits.FILLER_BYTES:
        limit = f"the limit of {limits.FILLER_BYTES >> 30} GiB"
        raise error("limit", f"the weights in `{path}` outgrow their file by more than {limit}")
    layers: dict[str, dict[int, SavedBlob]] = {}
    for name, dataset in datasets.items():
        layer, _, index = name.rpartition("/")
        if not dataset.size or dataset.external or dataset.is_virtual:
            raise ValueError(f"`{name}` holds no values of its own")
        layers.setdefault(layer, {})[int(index)] = SavedBlob(np.asarray(dataset, np.float32))
    return layers
