"""The layers and blobs of a net as Caffe sets them up, with the Splits that it inserts."""

from __future__ import annotations

from netc.formats.proto import Message
from netc.frontends.caffe.lower import CaffeModel
from netc.frontends.caffe.wiring import shares_storage
from netc.ir import Array
from netc.ir.types import pinned_shape
from netc.support.diagnostics import NetcError
from netc.tools.dump.binaryproto import with_splits
from netc.tools.pycaffe import weights
from netc.tools.pycaffe.blob import Blob, BlobVec, ParameterBlob, SplitTop
from netc.tools.pycaffe.layers import DataLayer, Layer, WiredLayer, python_layer
from netc.tools.pycaffe.stages import CompiledStage, PythonStage, stages_of
from netc.tools.standin.network import Network


class Layout:
    def __init__(self, network: Network, model: CaffeModel, phase: int) -> None:
        self._network, self._model = network, model
        self.forces_backward = model.graph.force_backward
        self.blobs: dict[str, Blob] = {}
        self.layers = [self._wire(*each, phase) for each in with_splits(model)]
        self.stages = stages_of(network, self.layers, self.blobs, ())
        self.selections: list[Blob] = []  # whose rows the data decides
        self.loss_weights: dict[str, float] = {}
        self.unfilled: dict[str, tuple[WiredLayer, list[Array]]] = {}  # with what the fillers gave
        self._shared: dict[str, ParameterBlob] = {}

        self._shape_inputs()
        for stage in self.stages:
            if isinstance(stage, PythonStage):
                self._set_up_python(stage)
            else:
                self._set_up_compiled(stage)
        for message in (each.message for each in self.layers):
            self.loss_weights.update(zip(message.top, message.loss_weight, strict=False))
        self.loss_weights = {name: weight for name, weight in self.loss_weights.items() if weight}
        for name, weight in self.loss_weights.items():
            self.blobs[name].diff[...] = weight

    @property
    def outputs(self) -> list[str]:
        """The blobs that no layer reads, in Caffe's order."""
        names: set[str] = set()
        for each in self.layers:
            names = names.difference(each.message.bottom).union(each.message.top)
        return sorted(names, key=str.encode)

    def take_unfilled(self) -> list[str]:
        """Returns the layers whose blobs are still as their fillers left them, and forgets them."""
        unfilled, self.unfilled = self.unfilled, {}
        return [
            name
            for name, (wired, arrays) in unfilled.items()
            if all(a is b for a, b in zip(weights.values(wired), arrays, strict=True))
        ]

    def _wire(self, position: int | None, message: Message, phase: int) -> WiredLayer:
        # Lowering reports a bottom that nothing writes.
        bottoms = [self.blobs.get(name) or Blob() for name in message.bottom]
        for name in (name for name in message.top if name not in self.blobs):
            memory = bottoms[0].memory if shares_storage(message) else None
            self.blobs[name] = SplitTop(bottoms[0]) if position is None else Blob(memory)
        own = None
        if position is not None:
            source = self._model.layers[position]
            own = python_layer(source, phase, is_fed=self._network.is_fed(source))
        layer = own or Layer()
        layer.type, layer.blobs = message.type, BlobVec()
        tops = [self.blobs[name] for name in message.top]
        return WiredLayer(message, position, layer, own is not None, bottoms, tops)

    def _shape_inputs(self) -> None:
        values = (x for node in self._model.graph.nodes for x in node.outputs)
        shapes = {x.blob.name: x.shape for x in values if x.blob and not x.blob.version}
        errors = [found for found in self._network.outline.diagnostics if found.severity == "error"]
        for each in self.layers:
            is_fed = each.message.type == "Input" or isinstance(each.layer, DataLayer)
            for name in each.message.top if is_fed else ():
                if name in shapes:
                    self.blobs[name].reshape(*pinned_shape(shapes[name], "an input's size"))
                elif errors:
                    raise NetcError(*errors)

    def _set_up_python(self, stage: PythonStage) -> None:
        wired, saved = stage.wired, self._model.parameters.weights
        wired.layer.setup(wired.bottoms, wired.tops)
        stage.reshape()
        if saved and wired.message.name in saved.layers:
            weights.load(wired, saved.layers[wired.message.name])

    def _set_up_compiled(self, stage: CompiledStage) -> None:
        lowered = stage.reshape()
        model = lowered.model
        self.selections += (self.blobs[blob.name] for blob in lowered.selections)
        losses = model.graph.loss_weights.items()
        self.loss_weights.update((blob.name, x) for blob, x in losses if blob.name in self.blobs)
        for wired, source in zip(stage.layers, model.layers, strict=True):
            if not weights.add_parameters(self._network, wired, model, source, self._shared):
                self.unfilled[wired.message.name] = wired, weights.values(wired)
