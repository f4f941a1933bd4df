"""The layers of a model as OpenCV 4 presents them: their names, types, blobs and results."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from netc.formats.proto import Message
from netc.frontends.model import SourceLayer
from netc.ir import Array, Ints, Origin
from netc.support.names import Namer
from netc.tools.dnn import opencv
from netc.tools.standin.memory import Parameter
from netc.tools.standin.network import Network

INPUT = "_input"
_TYPES = {
    "ConvolutionDepthwise": "Convolution",
    "torchMerge": "Concat",
    "torchMaxUnpooling": "MaxUnpool",
    "torchCAddTable": "Eltwise",
}


class InputLayer:
    """Layer 0, whose tops are the inputs of the net."""

    name, type, preferableTarget = INPUT, "", 0
    blobs: tuple[Array, ...] = ()

    def __init__(self, layers: Sequence[SourceLayer]) -> None:
        fed = tuple(top for layer in layers if not layer.bottoms for top in layer.tops)
        self.source = SourceLayer(Origin(INPUT, ""), (), fed, {})
        self.own_name, self.input_names = INPUT, [top.name for top in fed]

    def outputNameToIndex(self, outputName: str) -> int:
        return self.input_names.index(outputName) if outputName in self.input_names else -1

    def result(self, top: Array, batch: int) -> Array:
        return matrix(top.copy())

    def result_shape(self, top: Ints, batch: int) -> Ints:
        return top


class Layer:
    """`name`, `type` and `blobs` are public. The blobs may be replaced, or edited in place.

    After `install`, the saved blobs come as copies, since programs for OpenCV scribble on them.
    """

    preferableTarget = 0

    def __init__(self, network: Network, position: int, source: SourceLayer) -> None:
        self._network, self.position, self.source = network, position, source
        self.name = self.own_name = network.names[position]  # `name` may become OpenCV's
        # The name of a Torch7 layer, such as `l3_ReLU`, ends in OpenCV's type for it.
        type = self.name.partition("_")[2] if "nn." in source.origin.type else source.origin.type
        self.type = _TYPES.get(type, type)
        self.min_score, self.max_overlap = network.model.region_thresholds.get(self.name, (0, 0))
        self._detection: Message | None = None
        if self.type == "DetectionOutput" and source.message:
            self._detection = source.message.detection_output_param
        self._parameters: list[Parameter] | None = None

    @property
    def blobs(self) -> tuple[Array, ...]:
        if self._parameters is None and opencv.replaced:
            return tuple(self._shaped(i, x.copy()) for i, x in enumerate(self.stored_blobs()))
        if self._parameters is None:
            self._parameters = [
                self._network.saved_parameter((self.position, index), blob)
                for index, blob in enumerate(self.stored_blobs())
            ]
        return tuple(self._shaped(i, x.view(x.shape)) for i, x in enumerate(self._parameters))

    @blobs.setter
    @opencv.WORDING.function
    def blobs(self, blobs: Iterable[Array]) -> None:
        self._parameters = [Parameter(opencv.as_floats(blob)) for blob in blobs]
        # In OpenCV a bias that is taken away is gone.
        gone = (Parameter(np.zeros_like(x)) for x in self.stored_blobs()[len(self._parameters) :])
        self._network.replace_parameters(self.position, [*self._parameters, *gone])

    def outputNameToIndex(self, outputName: str) -> int:
        """As in OpenCV, only layer 0 knows the names of its tops."""
        return 0

    def stored_blobs(self) -> list[Array]:
        return self._network.model.stored_blobs(self._network.layers[self.position])

    def result(self, top: Array, batch: int) -> Array:
        """Returns one of its tops as OpenCV gives it."""
        if self._detection is not None:
            return _detections(top, self._detection, batch)
        if self.type == "Region":
            return self._thresholded(top)
        return matrix(top)

    def result_shape(self, top: Ints, batch: int) -> Ints:
        if self._detection is not None:
            return 1, 1, max(self._detection.keep_top_k * batch, top[2]), 7
        return top[1:] if self.type == "Region" and top[0] == 1 else top

    def _thresholded(self, heads: Array) -> Array:
        """Zeroes the scores of a YOLO head that are too low, or that suppression removes."""
        scores = heads[..., 5:]
        scores[scores <= self.min_score] = 0
        for rows in heads if self.max_overlap else ():
            boxes = np.c_[rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]]
            for column in (rows[:, 5 + i] for i in np.flatnonzero(rows[:, 5:].any(0))):
                losers = np.flatnonzero(column)
                limits = self.min_score, self.max_overlap
                kept = opencv.own("NMSBoxes")(boxes[losers], column[losers], *limits)
                column[np.delete(losers, kept)] = 0
        return heads[0] if len(heads) == 1 else heads

    def _shaped(self, index: int, blob: Array) -> Array:
        if self.type == "InnerProduct":
            return blob.reshape(1, -1) if index else blob.reshape(-1, blob.shape[-1])
        return matrix(blob)

    def __repr__(self) -> str:
        return f"<netc.dnn.Layer {self.name!r}: {self.type}>"


def layers_of(network: Network) -> list[Layer]:
    """Returns the layers that follow layer 0, in the order of their ids."""
    sources = {i: source for i, source in enumerate(network.layers) if source.bottoms}
    taken = {network.names[i] for i, source in sources.items() if not _goes_by_tops(source)}
    layers, fresh = [], Namer(taken)
    for position, source in sources.items():
        if not _goes_by_tops(source):
            layers.append(Layer(network, position, source))
            continue
        for bottom, top in zip(source.bottoms, source.tops, strict=False):
            layer = Layer(network, position, source._replace(bottoms=(bottom,), tops=(top,)))
            layer.name = fresh(layer.name if top.name in taken else top.name)
            layers.append(layer)
    return layers


def matrix(array: Array) -> Array:
    """Adds axes up to two: OpenCV 4 has no array of fewer."""
    return array.reshape(-1, 1) if array.ndim < 2 else array


def _goes_by_tops(source: SourceLayer) -> bool:
    """OpenCV makes a layer of each top of a Caffe convolution, and gives it the top's name."""
    return source.message is not None and source.origin.type == "Convolution"


def _detections(top: Array, param: Message, batch: int) -> Array:
    """Returns each image's rows by falling score, then zeros up to `keep_top_k` rows an image."""
    rows = top[0, 0, top[0, 0, :, 1] >= 0]  # Caffe's label for "none" is -1
    if not param.group_by_classes:
        rows = rows[np.lexsort((-rows[:, 2], rows[:, 0]))]
    padded = np.zeros((1, 1, max(param.keep_top_k * batch, len(rows)), 7), np.float32)
    padded[0, 0, : len(rows)] = rows
    return padded
