"""OpenCV 4's `Net`. Its methods and their arguments have OpenCV's names."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from netc.frontends.caffe.lower import CaffeModel
from netc.frontends.caffe.outputs import LAYER_PREFIX, named_tops
from netc.ir import Array, Blob
from netc.support.diagnostics import error, listing, suggest
from netc.tools.dnn.layer import Layer, layers_of
from netc.tools.dnn.program import Program
from netc.tools.dnn.source import Source

_MOST_PROGRAMS = 32  # each holds a copy of its weights


class Net:
    def __init__(self, source: Source) -> None:
        self._source, model = source, source.outline()
        self._is_caffe = isinstance(model, CaffeModel)
        self._layers = layers_of(model)
        by_id = [*enumerate(self._layers)]
        self._ids = {x.own_name: i for i, x in reversed(by_id)} | {x.name: i for i, x in by_id}
        prefix = LAYER_PREFIX if self._is_caffe else ""
        tops = named_tops([(layer.origin.layer, layer.tops) for layer in model.layers])
        self._requests = {top: prefix + name for name, top in tops.items()}  # for `outputs`

        self._input_names = [top.name for top in self._layers[0].source.tops]
        self._inputs: dict[str, Array] = {}
        self._programs: list[Program] = []  # the latest that ran comes first
        self._timing = 0, 0  # of the latest call: nanoseconds, and its last layer

    def setInput(
        self, blob: Array, name: str = "", scalefactor: float = 1.0, mean: Any = 0.0
    ) -> None:
        """Stores `(blob - mean) * scalefactor`. As in OpenCV, channels past the means get 0."""
        name = name or next(iter(self._input_names), "")
        if name not in self._input_names:
            advice = f"the inputs are {listing(self._input_names)}"
            raise error("unknown-blob", f"`{name}` is no input of the net", help=advice)
        array = np.array(blob, np.float32, order="C")
        if np.any(mean):
            for plane, value in zip(array.swapaxes(0, 1), np.ravel(mean), strict=False):
                plane -= value
        if scalefactor != 1:
            array *= scalefactor
        self._inputs[name] = array

    @overload
    def forward(self, outputName: str | None = None) -> Array: ...
    @overload
    def forward(self, outputName: list[str] | tuple[str, ...]) -> tuple[Array, ...]: ...
    @overload
    def forward(self, *, outBlobNames: Sequence[str]) -> tuple[Array, ...]: ...
    def forward(
        self,
        outputName: str | Sequence[str] | None = None,
        *,
        outBlobNames: Sequence[str] | None = None,
    ) -> Array | tuple[Array, ...]:
        """The first top of a layer, of the last layer, or of each layer in a list."""
        names = outputName if outBlobNames is None else outBlobNames
        last = self._layers[-1].name
        if names is None or isinstance(names, str):
            return self._run([names or last], most_tops=1)[0][0]
        return tuple(tops[0] for tops in self._run([*names] or [last], most_tops=1))

    def forwardAndRetrieve(self, outBlobNames: Sequence[str]) -> tuple[tuple[Array, ...], ...]:
        """All the tops of each layer."""
        return self._run(outBlobNames, most_tops=None)

    def getLayerNames(self) -> tuple[str, ...]:
        return tuple(layer.name for layer in self._layers[1:])

    def getLayerId(self, layer: str) -> int:
        return self._ids.get(layer, -1)

    def getLayer(self, layerId: int | str) -> Layer:
        position = self.getLayerId(layerId) if isinstance(layerId, str) else int(layerId)
        if not 0 <= position < len(self._layers):
            advice = suggest(str(layerId), self._ids)
            raise error("unknown-blob", f"the net has no layer `{layerId}`", help=advice)
        return self._layers[position]

    def getLayerTypes(self) -> tuple[str, ...]:
        return tuple(sorted({"__NetInputLayer__", *(layer.type for layer in self._layers[1:])}))

    def getLayersCount(self, layerType: str) -> int:
        return sum(layer.type == layerType for layer in self._layers)

    def getUnconnectedOutLayers(self) -> Array:
        read = {blob for layer in self._layers for blob in layer.source.bottoms}
        ids = [i for i, layer in enumerate(self._layers) if read.isdisjoint(layer.source.tops)]
        return np.array(ids, np.int32)

    def getUnconnectedOutLayersNames(self) -> tuple[str, ...]:
        return tuple(self._layers[i].name for i in self.getUnconnectedOutLayers())

    def getParam(self, layer: int | str, numParam: int = 0) -> Array:
        return self.getLayer(layer).blobs[numParam]

    def setParam(self, layer: int | str, numParam: int, blob: Array) -> None:
        blobs = list(self.getLayer(layer).blobs)
        blobs[numParam] = blob
        self.getLayer(layer).blobs = blobs

    def getPerfProfile(self) -> tuple[int, Array]:
        """In OpenCV's ticks, which are nanoseconds. All layers count as fused into the last."""
        nanoseconds, last = self._timing
        by_layer = np.zeros(len(self._layers))
        by_layer[last] = nanoseconds
        return nanoseconds, by_layer[1:]

    def empty(self) -> bool:
        return len(self._layers) < 2

    def setPreferableBackend(self, backendId: int) -> None:
        """Only a preference, as in OpenCV. The net runs on onnxruntime."""

    def setPreferableTarget(self, targetId: int) -> None:
        """Only a preference, as in OpenCV. The net runs on the CPU."""

    def enableFusion(self, fusion: bool) -> None:
        """Every layer can be asked for, fused or not."""

    def enableWinograd(self, useWinograd: bool) -> None:
        """onnxruntime chooses its own kernels."""

    def _run(self, names: Sequence[str], most_tops: int | None) -> tuple[tuple[Array, ...], ...]:
        # In OpenCV a layer without tops, such as Silence, passes its bottoms on.
        layers = [self.getLayer(name) for name in names]
        wanted = [(layer.source.tops or layer.source.bottoms)[:most_tops] for layer in layers]
        requests = {b: self._requests.get(b, b.name) for blobs in wanted for b in blobs}
        if not requests:
            return ()
        program = self._program(requests)
        start = time.perf_counter_ns()
        results = program.run(self._inputs)
        self._timing = time.perf_counter_ns() - start, max(map(self.getLayerId, names))
        batch = len(next(iter(self._inputs.values())))
        return tuple(
            tuple(layer.result(results[requests[blob]], batch) for blob in blobs)
            for layer, blobs in zip(layers, wanted, strict=True)
        )

    def _program(self, requests: dict[Blob, str]) -> Program:
        if not self._inputs:
            raise error("missing-input", "no input was set", help="call `setInput` first")
        if [layer for layer in self._layers if layer.settle()]:
            self._programs.clear()
        outputs = sorted(requests.values())
        fitting = (x for x in self._programs if x.outputs == outputs and x.takes(self._inputs))
        program = next(fitting, None)
        program = program or Program(
            self._source, outputs, self._inputs, self._changes({*requests})
        )
        self._programs = [program, *(x for x in self._programs if x is not program)]
        del self._programs[_MOST_PROGRAMS:]
        return program

    def _changes(self, needed: set[Blob]) -> dict[str, Array]:
        """For `set_blobs`. The Torch7 front end knows only the layers that are `needed`."""
        changes: dict[str, Array] = {}
        for layer in reversed(self._layers):
            if self._is_caffe or not needed.isdisjoint(layer.source.tops):
                needed.update(layer.source.bottoms)
                changes |= {f"{layer.own_name}:{i}": blob for i, blob in layer.changes.items()}
        return changes
