"""The files of Caffe's `dump_network`: a BlobProto for each blob, and the net with its diffs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from netc.formats.caffe.blobs import blob_message
from netc.formats.caffe.schema import SCHEMA
from netc.formats.proto import Message, wire
from netc.frontends.caffe.lower import CaffeModel
from netc.frontends.caffe.parameters import Parameters
from netc.frontends.model import Model, SourceLayer
from netc.frontends.reading import Reading
from netc.ir import Array, Blob
from netc.support.diagnostics import Report
from netc.support.files import Chunk
from netc.tools.dump import layout
from netc.tools.dump.snapshot import Snapshot


class _Split(NamedTuple):
    """The layer that Caffe puts behind a blob with several uses."""

    name: str
    loss_weight: float  # if not 0, the loss is the first use
    readers: list[tuple[int, int]]  # of the other uses, the index of the layer and of its bottom

    @property
    def tops(self) -> list[str]:
        return [f"{self.name}_{use}" for use in range(len(self.readers) + bool(self.loss_weight))]

    @property
    def read_tops(self) -> dict[tuple[int, int], str]:
        return dict(zip(self.readers, self.tops[bool(self.loss_weight) :], strict=True))


def contents(snapshot: Snapshot, prefix: str, options: Reading) -> dict[Path, list[Chunk]]:
    splits, has_diffs = _find_splits(snapshot.model), snapshot.gradients is not None
    blobs = {
        name: blob_message(snapshot.data(name), snapshot.diff(name) if has_diffs else None)
        for name in snapshot.versions
    }
    for blob, split in splits.items():
        for top, message in zip(split.tops, _split_tops(snapshot, blob, split), strict=True):
            blobs.setdefault(top, message)
    messages = {layout.blob_path(prefix, name): message for name, message in blobs.items()}
    if has_diffs:
        path = layout.net_path(prefix, snapshot.model.graph.name, blobs)
        messages[path] = _net(snapshot, options)
    return {path: wire.write(message) for path, message in messages.items()}


def _find_splits(model: Model) -> dict[Blob, _Split]:
    uses: dict[Blob, _Split] = {}
    for position, layer in enumerate(model.layers):
        for index, bottom in enumerate(layer.bottoms):
            if bottom in uses:
                uses[bottom].readers.append((position, index))
        weights = layer.message.loss_weight if layer.message else []
        for index, top in enumerate(layer.tops):
            name = f"{top.name}_{layer.origin.layer}_{index}_split"
            uses[top] = _Split(name, weights[index] if index < len(weights) else 0, [])
    return {blob: split for blob, split in uses.items() if len(split.tops) > 1}


def _split_tops(snapshot: Snapshot, blob: Blob, split: _Split) -> Iterator[Message]:
    """Each has the blob's data, and the gradient that comes from its own reader."""
    data = snapshot.data(blob.name)
    if snapshot.gradients is None:
        yield from [blob_message(data)] * len(split.tops)
        return
    if split.loss_weight:
        yield blob_message(data, np.full_like(data, split.loss_weight))
    for position, index in split.readers:
        reader = snapshot.model.layers[position]
        shares = snapshot.gradients.shares(snapshot.values[blob], reader.origin)
        own = shares[reader.bottoms[:index].count(blob) :: reader.bottoms.count(blob)]
        yield blob_message(data, sum(own, np.zeros_like(data)))


def _net(snapshot: Snapshot, options: Reading) -> Message:
    model = snapshot.model
    saved = _saved_parameters(model, options)
    layers = []
    for position, message in with_splits(model):
        if position is not None:
            message["blobs"] = list(_parameter_blobs(snapshot, model.layers[position], saved))
        layers.append(message)
    graph = model.graph
    return SCHEMA["NetParameter"](
        name=graph.name or None, force_backward=graph.force_backward or None, layer=layers
    )


def with_splits(model: Model) -> Iterator[tuple[int | None, Message]]:
    """The layers as Caffe sets them up, each with its position in the model: None for a Split."""
    splits = _find_splits(model)
    renamed = {use: top for split in splits.values() for use, top in split.read_tops.items()}
    for position, layer in enumerate(model.layers):
        message = _layer_message(layer)
        message["bottom"] = [
            renamed.get((position, i), b.name) for i, b in enumerate(layer.bottoms)
        ]
        weights = zip(layer.tops, message.loss_weight, strict=False)
        message["loss_weight"] = [0 if top in splits else weight for top, weight in weights] or None
        yield position, message
        yield from ((None, _split_layer(top, splits[top])) for top in layer.tops if top in splits)


def _layer_message(layer: SourceLayer) -> Message:
    if layer.message is not None:
        return layer.message.schema(**layer.message.given)
    tops = [top.name for top in layer.tops]
    return SCHEMA["LayerParameter"](name=layer.origin.layer, type=layer.origin.type, top=tops)


def _split_layer(blob: Blob, split: _Split) -> Message:
    weights = [split.loss_weight, *[0] * len(split.readers)] if split.loss_weight else None
    return SCHEMA["LayerParameter"](
        name=split.name, type="Split", bottom=[blob.name], top=split.tops, loss_weight=weights
    )


def _saved_parameters(model: Model, options: Reading) -> Parameters:
    messages = [layer.message for layer in model.layers if layer.message is not None]
    weights = model.parameters.weights if isinstance(model, CaffeModel) else None
    return Parameters(messages, weights, options, Report())


def _parameter_blobs(
    snapshot: Snapshot, layer: SourceLayer, saved: Parameters
) -> Iterator[Message]:
    for index, data in enumerate(_parameter_data(snapshot, layer, saved)):
        value = layer.parameters.get(index)
        yield blob_message(data, np.zeros_like(data) if value is None else snapshot.gradient(value))


def _parameter_data(snapshot: Snapshot, layer: SourceLayer, saved: Parameters) -> Sequence[Array]:
    """The IR has a BatchNorm's statistics divided, or not at all, so they come from the weights."""
    lowered = [snapshot.arrays[value] for _, value in sorted(layer.parameters.items())]
    if layer.message is None or layer.origin.type not in ("BatchNorm", "BN"):
        return lowered
    blobs = (saved.saved(layer.message, index) for index in range(saved.count(layer.message)))
    if arrays := [blob.array.ravel() if blob.legacy else blob.array for blob in blobs if blob]:
        return arrays
    if layer.origin.type == "BN":
        return lowered
    channels = snapshot.arrays[snapshot.values[layer.bottoms[0]]].shape[1]
    untrained = dict(enumerate(np.zeros(size, np.float32) for size in (channels, channels, 1)))
    held = {index: snapshot.arrays[value] for index, value in layer.parameters.items()}
    return [array for _, array in sorted((untrained | held).items())]
