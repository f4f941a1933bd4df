"""The layers of a model as OpenCV 4 presents them: their names, types, blobs and results."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from netc.formats.proto import Message
from netc.frontends.caffe.lower import CaffeModel
from netc.frontends.caffe.outputs import distinct_names
from netc.frontends.model import Model, SourceLayer
from netc.ir import Array, Origin
from netc.support.names import Namer

_INPUT = "_input"
_TYPES = {
    "ConvolutionDepthwise": "Convolution",
    "torchMerge": "Concat",
    "torchMaxUnpooling": "MaxUnpool",
    "torchCAddTable": "Eltwise",
}


class Layer:
    """`name`, `type` and `blobs` are public. The blobs may be replaced, or edited in place."""

    def __init__(self, name: str, source: SourceLayer, model: Model) -> None:
        self.own_name = name  # in the model, whatever OpenCV calls it
        # The name of a Torch7 layer, such as `l3_ReLU`, ends in OpenCV's type for it.
        type = source.origin.type if source.message else name.partition("_")[2]
        self.name, self.type, self.source = name, _TYPES.get(type, type), source
        self._model = model
        self._blobs: tuple[Array, ...] | None = None  # as the caller has them
        self._is_lent = False
        self.changes: dict[int, Array] = {}  # the blobs that differ from the saved ones

    @property
    def blobs(self) -> tuple[Array, ...]:
        if self._blobs is None:
            self._blobs = tuple(self._shaped(i, x.copy()) for i, x in enumerate(self._saved()))
        for blob in self._blobs:
            blob.flags.writeable = True
        self._is_lent = True
        return self._blobs

    @blobs.setter
    def blobs(self, blobs: Iterable[Array]) -> None:
        self._blobs = tuple(np.array(blob, np.float32) for blob in blobs)
        self._is_lent = True

    def settle(self) -> bool:
        """Takes note of what the caller did to the blobs, and says whether that was anything.

        They are read-only until they are asked for again, so that no later edit goes unnoticed.
        """
        if not self._is_lent or self._blobs is None:
            return False
        self._is_lent, saved = False, self._saved()
        # In OpenCV a bias that is taken away is gone.
        blobs = [*self._blobs, *map(np.zeros_like, saved[len(self._blobs) :])]
        changes = {
            i: blob.copy()
            for i, blob in enumerate(blobs)
            if i >= len(saved) or not _are_equal(blob, saved[i])
        }
        for blob in self._blobs:
            blob.flags.writeable = False
        old, self.changes = self.changes, changes
        return old.keys() != changes.keys() or not all(_are_equal(old[i], changes[i]) for i in old)

    def result(self, top: Array, batch: int) -> Array:
        """One of its tops in the shape that OpenCV gives it."""
        if self.type == "DetectionOutput" and self.source.message:
            return _detections(top, self.source.message.detection_output_param, batch)
        return _matrix(top)

    def _saved(self) -> Sequence[Array]:
        message = self.source.message
        if not isinstance(self._model, CaffeModel) or message is None:
            return [value.array for _, value in sorted(self.source.parameters.items())]
        parameters = self._model.parameters
        blobs = (parameters.saved(message, i) for i in range(parameters.count(message)))
        return [blob.array for blob in blobs if blob]

    def _shaped(self, index: int, blob: Array) -> Array:
        if self.type == "InnerProduct":
            return blob.reshape(1, -1) if index else blob.reshape(-1, blob.shape[-1])
        return _matrix(blob)

    def __repr__(self) -> str:
        return f"<netc.dnn.Layer {self.name!r}: {self.type}>"


def layers_of(model: Model) -> list[Layer]:
    """In the order of their ids. The first stands for all the inputs."""
    fed = tuple(top for layer in model.layers if not layer.bottoms for top in layer.tops)
    layers = [Layer(_INPUT, SourceLayer(Origin(_INPUT, ""), (), fed, {}), model)]
    layers[0].type = ""
    names = distinct_names([layer.origin.layer for layer in model.layers])
    named = [(name, x) for name, x in zip(names, model.layers, strict=True) if x.bottoms]
    taken = {name for name, source in named if not _goes_by_tops(source)}
    fresh = Namer(taken)
    for name, source in named:
        if not _goes_by_tops(source):
            layers.append(Layer(name, source, model))
            continue
        for bottom, top in zip(source.bottoms, source.tops, strict=False):
            layers.append(Layer(name, source._replace(bottoms=(bottom,), tops=(top,)), model))
            layers[-1].name = fresh(name if top.name in taken else top.name)
    return layers


def _goes_by_tops(source: SourceLayer) -> bool:
    """OpenCV makes a layer of each top of a Caffe convolution, and gives it the top's name."""
    return source.message is not None and source.origin.type == "Convolution"


def _are_equal(a: Array, b: Array) -> bool:
    return np.array_equal(a.ravel(), b.ravel(), equal_nan=True)


def _matrix(array: Array) -> Array:
    """OpenCV 4 has no array of fewer than two axes."""
    return array.reshape(-1, 1) if array.ndim < 2 else array


def _detections(top: Array, param: Message, batch: int) -> Array:
    """Each image's rows by falling score, then rows of zeros up to `keep_top_k` an image."""
    rows = top[0, 0, top[0, 0, :, 1] >= 0]  # Caffe's label for "none" is -1
    if not param.group_by_classes:
        rows = rows[np.lexsort((-rows[:, 2], rows[:, 0]))]
    padded = np.zeros((1, 1, max(param.keep_top_k * batch, len(rows)), 7), np.float32)
    padded[0, 0, : len(rows)] = rows
    return padded
