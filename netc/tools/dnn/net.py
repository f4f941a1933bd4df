"""OpenCV 4's `Net`. Its methods and their arguments have OpenCV's names."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from netc.frontends.model import Model
from netc.ir import Array, Blob, Ints, Node, Op
from netc.support import files
from netc.support.diagnostics import Report, counted, error, listing, suggest
from netc.support.settings import StrPath
from netc.tools.dnn import costs, custom, opencv
from netc.tools.dnn.layer import InputLayer, Layer, layers_of, matrix
from netc.tools.dnn.plan import Plan
from netc.tools.standin.lowered import Prepared
from netc.tools.standin.network import Network
from netc.tools.standin.runtimes import Runtime
from netc.tools.standin.source import Source

AnyLayer: TypeAlias = InputLayer | Layer
_Request: TypeAlias = tuple[Plan, list[tuple[AnyLayer, Blob]]]
_Form: TypeAlias = tuple[tuple[str, ...], int | None, Any]  # layers, tops of each, `outputBlobs`

_CUDA_BACKEND, _CUDA_TARGETS = 5, (6, 7)


class _Shapes(NamedTuple):
    """Those of each layer's bottoms and tops, by its id."""

    bottoms: list[list[Ints]]
    tops: list[list[Ints]]
    nodes: list[Node[Op]]


@opencv.WORDING.methods
class Net:
    def __init__(self, source: Source | None = None) -> None:
        self._runtime = Runtime(source.runtime if source else None, opencv.count_threads)
        self._loaded = Network(source, self._runtime, _warn_of) if source else None
        self._entry = InputLayer(self._loaded.layers if self._loaded else ())
        self._inner = layers_of(self._loaded) if self._loaded else []
        self._layers: list[AnyLayer] = [self._entry, *self._inner]
        by_id = [*enumerate(self._layers)]
        self._ids = {x.own_name: i for i, x in reversed(by_id)} | {x.name: i for i, x in by_id}

        self._inputs: dict[Blob, Array] = {}
        self._declared: dict[Blob, Ints] = {}  # by `setInputShape`
        self._requests: dict[tuple[tuple[str, ...], int | None], _Request] = {}
        self._custom: dict[int, custom.CustomLayer] = {}
        self._latest: list[Prepared] = []
        self._batch = 1  # of the first input
        self._backend = self._target = 0

    # After `install`, `isinstance(net, cv2.dnn.Net)` holds.
    __class__: Any = property(lambda self: opencv.own("Net") if opencv.replaced else type(self))

    @property
    def runtime(self) -> str:
        """What the net runs on: "c" or "onnxruntime"."""
        return self._runtime.name

    def setInput(
        self, blob: Any, name: str | None = "", scalefactor: float | None = 1.0, mean: Any = None
    ) -> None:
        """Stores `(blob - mean) * scalefactor`. As in OpenCV, channels past the means get 0."""
        first = self._entry.source.tops[:1]
        top = first[0] if first and not name else self._input(name)
        self._inputs[top] = array = opencv.as_floats(blob, self._inputs.get(top))
        if mean is not None and np.any(mean):
            for plane, value in zip(matrix(array).swapaxes(0, 1), np.ravel(mean), strict=False):
                plane -= value
        if scalefactor is not None and scalefactor != 1:
            array *= scalefactor
        if top is first[0] and array.ndim:
            self._batch = len(array)

    def setInputsNames(self, inputBlobNames: Sequence[str]) -> None:
        """Renames the inputs, in their order."""
        if len(inputBlobNames) != (count := len(self._entry.source.tops)):
            raise error("wrong-arity", f"the net has {counted(count, 'input')} to name")
        self._entry.input_names = list(inputBlobNames)

    def setInputShape(self, inputName: str, shape: Sequence[int]) -> None:
        """Declares the shape that `Model` and `getLayersShapes` take where they are given none."""
        self._declared[self._input(inputName)] = tuple(map(int, shape))

    def forward(self, *args: Any, **keywords: Any) -> Any:
        """Runs the net up to a layer, by default the last. It has OpenCV's three forms:

        - `forward(outputName)` returns the layer's first top.
        - `forward(outBlobNames, outputBlobs)` returns the first top of each layer.
        - `forward(outputBlobs, outputName)` returns every top of the layer.
        """
        if len(args) < 2 and not keywords:  # the usual forms, at little cost
            first = args[0] if args else None
            if first is None or isinstance(first, str):
                return self._run((first or "",), 1)[0]
            if isinstance(first, list | tuple) and first and isinstance(first[0], str):
                return self._run(tuple(first), 1)
        elif not args and keywords.keys() == {"outputName"}:
            return self.forward(keywords["outputName"])
        try:
            is_list = "outBlobNames" in keywords or any(map(_is_listing, args[:1]))
            names, most_tops, blobs = (_first_tops if is_list else _all_tops)(*args, **keywords)
            wants_umats = blobs is not None and any(map(opencv.is_umat, blobs))
        except TypeError:
            message = "`forward` takes a layer's name, a list of names, or `outputBlobs` and a name"
            raise error("bad-option", message) from None
        results = self._run(names, most_tops)
        return opencv.as_umats(results) if wants_umats else results

    def forwardAndRetrieve(self, outBlobNames: Sequence[str]) -> tuple[tuple[Array, ...], ...]:
        """Returns all the tops of each layer."""
        results = iter(self._run(tuple(outBlobNames), None))
        return tuple(tuple(islice(results, len(_tops(self.getLayer(x))))) for x in outBlobNames)

    def getLayerNames(self) -> tuple[str, ...]:
        return tuple(layer.name for layer in self._inner)

    def getLayerId(self, layer: str) -> int:
        return self._ids.get(layer, -1)

    def getLayer(self, layerId: int | str = -1, *, layerName: str | None = None) -> AnyLayer:
        wanted = layerId if layerName is None else layerName
        position = int(wanted) if isinstance(wanted, Integral) else self.getLayerId(str(wanted))
        if not 0 <= position < len(self._layers):
            advice = suggest(str(wanted), self._ids)
            raise error("unknown-blob", f"the net has no layer `{wanted}`", help=advice)
        return self._layers[position]

    def getLayerTypes(self) -> tuple[str, ...]:
        return tuple(sorted({"__NetInputLayer__", *(layer.type for layer in self._inner)}))

    def getLayersCount(self, layerType: str) -> int:
        return sum(layer.type == layerType for layer in self._layers)

    def getUnconnectedOutLayers(self) -> Array:
        read = {blob for layer in self._inner for blob in layer.source.reads}
        ids = [i for i, layer in enumerate(self._layers) if read.isdisjoint(layer.source.tops)]
        return np.array(ids, np.int32)

    def getUnconnectedOutLayersNames(self) -> tuple[str, ...]:
        return tuple(self._layers[i].name for i in self.getUnconnectedOutLayers())

    def getParam(
        self, layer: int | str = -1, numParam: int | None = 0, *, layerName: str | None = None
    ) -> Array:
        owner, index = self.getLayer(layer, layerName=layerName), numParam or 0
        if not 0 <= index < len(blobs := owner.blobs):
            message = f"layer `{owner.name}` has {counted(len(blobs), 'blob')}, and no blob {index}"
            raise error("unknown-blob", message)
        return blobs[index]

    def setParam(
        self,
        layer: int | str = -1,
        numParam: int = 0,
        blob: Any = None,
        *,
        layerName: str | None = None,
    ) -> None:
        old, new = self.getParam(layer, numParam, layerName=layerName), opencv.as_floats(blob)
        if new.squeeze().shape == old.squeeze().shape:
            new = new.reshape(old.shape)
        owner = self.getLayer(layer, layerName=layerName)
        owner.blobs = tuple(new if i == numParam else x for i, x in enumerate(owner.blobs))

    def getLayersShapes(
        self, netInputShapes: Any = None, *, netInputShape: Any = None
    ) -> tuple[Array, tuple[Any, ...], tuple[Any, ...]]:
        """Returns the ids, and for each the shapes of the layer's bottoms and of its tops."""
        shapes = self._shapes(netInputShapes if netInputShape is None else netInputShape)
        bottoms, tops = (
            tuple(tuple(np.array(shape, np.int32) for shape in layer) for layer in side)
            for side in shapes[:2]
        )
        return np.arange(len(self._layers), dtype=np.int32), bottoms, tops

    def getFLOPS(self, *args: Any, **keywords: Any) -> int:
        """Takes the shapes of the inputs, after a `layerId` if only that layer is to count."""
        ids, shapes = self._chosen(*args, **keywords)
        nodes: dict[str, list[Node[Op]]] = {}
        for node in shapes.nodes:
            nodes.setdefault(str(node.origin), []).append(node)
        return sum(
            costs.flops(
                x.type, nodes.get(str(x.source.origin), ()), shapes.bottoms[i], shapes.tops[i]
            )
            for i, x in ((i, self._layers[i]) for i in ids)
        )

    def getMemoryConsumption(self, *args: Any, **keywords: Any) -> tuple[int, int]:
        """Returns the bytes of the weights and of the tops. The arguments are `getFLOPS`'s."""
        ids, shapes = self._chosen(*args, **keywords)
        weights = sum(blob.nbytes for i in ids for blob in self._layers[i].blobs)
        return weights, sum(4 * math.prod(shape) for i in ids for shape in shapes.tops[i])

    def getPerfProfile(self) -> tuple[int, Array]:
        """Returns the ticks of the last `forward`, and of each layer. A fused layer has 0."""
        ticks = np.zeros(len(self._layers))
        for step in (step for x in self._latest if x.program for step in x.program.steps()):
            ids = (self._ids[name] for name in step.name.split(", ") if self._ids.get(name))
            ticks[min(ids, default=-1)] += round(step.seconds * opencv.tick_frequency())
        return int(ticks.sum()), ticks[1:]

    def dump(self) -> str:
        """Returns the layers as a Graphviz graph."""
        (chunks,) = self._network.outline.drawing().files(Path("net.dot")).values()
        return b"".join(chunks).decode()

    def dumpToFile(self, path: StrPath) -> None:
        files.save({Path(path): [self.dump().encode()]}, typed=[Path(path)])

    def empty(self) -> bool:
        return not self._inner

    def setPreferableBackend(self, backendId: int) -> None:
        """Only a request for CUDA has an effect."""
        self._backend = backendId
        self._prefer()

    def setPreferableTarget(self, targetId: int) -> None:
        """Only a request for CUDA has an effect."""
        self._target = targetId
        self._prefer()

    def enableFusion(self, fusion: bool) -> None:
        """Has no effect: every layer can be asked for, fused or not."""

    def enableWinograd(self, useWinograd: bool) -> None:
        """Has no effect: netc chooses its own kernels."""

    def input_shapes(self) -> dict[Blob, Ints]:
        """Returns the shapes that the inputs were given, or else that the model declares."""
        shapes: dict[Blob, Any] = {}
        if self._loaded:
            graph = self._loaded.model.graph
            shapes = {Blob(name): x.shape for name, x in graph.inputs.items()}
        fixed = {blob: x for blob, x in shapes.items() if all(isinstance(n, int) for n in x)}
        return fixed | self._declared | {blob: x.shape for blob, x in self._inputs.items()}

    @property
    def _network(self) -> Network:
        if self._loaded is None:
            raise error("no-layers", "the net is empty", help="load one with `readNet`")
        return self._loaded

    def _prefer(self) -> None:
        self._runtime.prefer_cuda(self._backend == _CUDA_BACKEND or self._target in _CUDA_TARGETS)

    def _input(self, name: str | None) -> Blob:
        names = self._entry.input_names
        if names and (not name or name in names):
            return self._entry.source.tops[names.index(name) if name else 0]
        advice = f"the inputs are {listing(names)}" if names else "it has none"
        raise error("unknown-blob", f"`{name}` is no input of the net", help=advice)

    def _run(self, names: tuple[str, ...], most_tops: int | None) -> tuple[Array, ...]:
        """Returns the tops of the layers, one after another."""
        if (request := self._requests.get((names, most_tops))) is None:
            layers = [self.getLayer(name) if name else self._layers[-1] for name in names]
            tops = [(layer, blob) for layer in layers for blob in _tops(layer)[:most_tops]]
            request = self._requests[names, most_tops] = self._plan(x for _, x in tops), tops
        self._latest = []
        arrays, batch = request[0].run(self._inputs, self._latest), self._batch
        return tuple([layer.result(arrays[blob], batch) for layer, blob in request[1]])

    def _plan(self, wanted: Iterable[Blob]) -> Plan:
        layers = {x.position: x for x in self._inner if custom.registered.get(x.type)}

        def instance(position: int) -> custom.CustomLayer | None:
            if position in layers and position not in self._custom:
                self._custom[position] = custom.CustomLayer(layers[position])
            return self._custom.get(position)

        return Plan(self._network, set(wanted), instance)

    def _shapes(self, given: Any) -> _Shapes:
        inputs = self.input_shapes()
        if not isinstance(given, Sequence | np.ndarray | None):
            raise error("bad-option", f"a shape is a list of numbers, not {given!r}")
        if given is not None and len(given):
            each = [given] if isinstance(given[0], Integral) else given
            inputs |= zip(self._entry.source.tops, (tuple(map(int, x)) for x in each), strict=False)
        tops = [top for layer in self._layers for top in layer.source.tops]
        shapes, nodes = self._plan(tops).shapes(inputs)
        batch = shapes[tops[0]][0]
        for layer in self._layers:
            shapes.update((x, layer.result_shape(shapes[x], batch)) for x in layer.source.tops)
        return _Shapes(
            [[shapes[b] for b in x.source.bottoms or x.source.tops] for x in self._layers],
            [[shapes[b] for b in _tops(x)] for x in self._layers],
            nodes,
        )

    def _chosen(
        self,
        *args: Any,
        layerId: int | None = None,
        netInputShapes: Any = None,
        netInputShape: Any = None,
    ) -> tuple[Sequence[int], _Shapes]:
        """Reads the arguments of `getFLOPS`. Returns the ids that count, and all the shapes."""
        if args and isinstance(args[0], Integral):
            layerId, args = int(args[0]), args[1:]
        given = next((x for x in (*args, netInputShapes, netInputShape) if x is not None), None)
        if layerId is None:
            return range(len(self._layers)), self._shapes(given)
        return [self._layers.index(self.getLayer(layerId))], self._shapes(given)


def _tops(layer: AnyLayer) -> tuple[Blob, ...]:
    """In OpenCV a layer without tops, such as Silence, passes its bottoms on."""
    return layer.source.tops or layer.source.bottoms


def _is_listing(names: Any) -> bool:
    return names is not None and any(isinstance(name, str) for name in names)


def _first_tops(outBlobNames: Sequence[str], outputBlobs: Any = None) -> _Form:
    return tuple(outBlobNames) or ("",), 1, outputBlobs


def _all_tops(outputBlobs: Any = None, outputName: str | None = None) -> _Form:
    return (outputName or "",), None, outputBlobs


def _warn_of(model: Model, report: Report) -> None:
    opencv.WORDING.warn(found for found in report if found.code != "untrained")  # that is refused
