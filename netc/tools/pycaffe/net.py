"""pycaffe's `Net`. Its methods and their arguments have pycaffe's names."""

from __future__ import annotations

import os
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from netc.formats.caffe.weights import read_weights
from netc.frontends.caffe.lower import CaffeModel
from netc.frontends.model import Model
from netc.ir import Array
from netc.support.diagnostics import NetcError, Report, error, listing, suggest
from netc.support.settings import StrPath
from netc.tools.pycaffe import weights as weight_files
from netc.tools.pycaffe.backward import run_backward
from netc.tools.pycaffe.blob import Blob
from netc.tools.pycaffe.layers import MemoryData, Phase
from netc.tools.pycaffe.layout import Layout
from netc.tools.pycaffe.stages import CompiledStage, PythonStage, stages_of
from netc.tools.pycaffe.wording import WORDING
from netc.tools.standin.messages import warn
from netc.tools.standin.network import Network
from netc.tools.standin.runtimes import Runtime, threads_in_environment
from netc.tools.standin.source import Source

_COMPLAINTS = {
    "data": ("Input blob arguments do not match net inputs.", "Input is not batch sized"),
    "diff": ("Top diff arguments do not match net outputs.", "Diff is not batch sized"),
}


class Mode:
    """What `set_mode_gpu` and `set_random_seed` have set, for the nets that are made next."""

    uses_gpu, seed = False, 0


class _Range(NamedTuple):
    stages: list[PythonStage | CompiledStage]
    results: dict[str, Blob]


@WORDING.methods
class Net:
    def __init__(self, network_file: StrPath, *args: Any, **keywords: Any) -> None:
        """After the file come `weights, phase`, or else `phase, level, stages, weights`.

        It also takes `runtime`, and the keywords of `netc.compile` that say how to read a model.
        """
        has_weights = args and isinstance(args[0], str | os.PathLike)
        names = ("weights", "phase") if has_weights else ("phase", "level", "stages", "weights")
        given = dict(zip(names, args, strict=False)) | keywords
        options = {name: value for name, value in given.items() if value is not None}
        if (phase := options.pop("phase", 1)) not in (0, 1):
            raise error("bad-option", f"the phase is `caffe.TRAIN` or `caffe.TEST`, not {phase!r}")
        weights, threads = options.pop("weights", None), threads_in_environment()
        options |= {"phase": Phase(phase).name, "allow_missing_weights": True}
        if Mode.seed:
            options.setdefault("seed", Mode.seed)
        source = Source.of([network_file, weights], options)
        runtime = Runtime(source.runtime, lambda: threads)
        runtime.prefer_cuda(Mode.uses_gpu)
        self._network = Network(source, runtime, _check)
        if not isinstance(model := self._network.model, CaffeModel):
            raise error("wrong-file", f"`{network_file}` is no Caffe model", help="see `netc.dnn`")

        self._layout = layout = Layout(self._network, model, int(phase))
        messages = [each.message for each in layout.layers]
        self._layer_names: list[str] = [message.name for message in messages]
        self._blob_names, self._blobs = list(layout.blobs), list(layout.blobs.values())
        self.blobs, self.layers = OrderedDict(layout.blobs), [x.layer for x in layout.layers]
        self.blob_loss_weights = OrderedDict.fromkeys(layout.blobs, 0.0) | layout.loss_weights
        self.layer_dict = self._by_layer(self.layers)
        self.params = OrderedDict(
            (x.message.name, x.layer.blobs) for x in layout.layers if x.layer.blobs
        )
        self.bottom_names = self._by_layer([list(message.bottom) for message in messages])
        self.top_names = self._by_layer([list(message.top) for message in messages])
        self.inputs = [top for x in messages if x.type == "Input" for top in x.top]
        self.outputs = layout.outputs
        self._inputs, self._outputs = self._ids(self.inputs), self._ids(self.outputs)
        self._ranges: dict[tuple[str | None, ...], _Range] = {}
        self._forwards = 0
        if weights:
            self._warn_of_fillers(f"the weights file `{weights}` lacks")

    @property
    def runtime(self) -> str:
        """What the net runs on: "c" or "onnxruntime"."""
        return self._network.runtime.name

    def reshape(self) -> None:
        """Gives every blob the shape that follows from those of the inputs."""
        for stage in self._layout.stages:
            stage.reshape()

    def forward(
        self,
        blobs: Sequence[str] | None = None,
        start: str | None = None,
        end: str | None = None,
        **kwargs: Array,
    ) -> dict[str, Array]:
        """Runs from layer `start` to `end`. Returns its results, and the `blobs` asked for."""
        key = start, end, *(blobs or ())
        stages, results = self._ranges.get(key) or self._ranges.setdefault(key, self._range(*key))
        if kwargs:
            self._assign("data", kwargs, self.inputs)
        if self._layout.unfilled:
            self._warn_of_fillers("no weights were loaded for")
        self._network.refresh()
        for stage in stages:
            stage.forward(self._forwards)
        self._forwards += 1
        return {name: blob.data for name, blob in results.items()}

    def backward(
        self,
        diffs: Sequence[str] | None = None,
        start: str | None = None,
        end: str | None = None,
        **kwargs: Array,
    ) -> dict[str, Array]:
        """Runs back from `start` to `end`. Returns the inputs' diffs, or `end`'s bottoms'."""
        first, last = self._index(end, 0), self._index(start, len(self._layout.layers) - 1)
        if kwargs:
            self._assign("diff", kwargs, self.outputs)
        stages = (stage for each in self._ranges.values() for stage in each.stages)
        run_backward(self._layout, stages, first, last)
        names = self.inputs if end is None else self.bottom_names[end]
        return {name: self._layout.blobs[name].diff for name in (*names, *(diffs or ()))}

    def forward_all(self, blobs: Sequence[str] | None = None, **kwargs: Array) -> dict[str, Array]:
        """Runs any number of items in batches of the first blob's size, and returns copies."""
        batches = [_copied(self.forward(blobs, **batch)) for batch in self._batch(kwargs)]
        return _joined(batches, kwargs)

    def forward_backward_all(
        self,
        blobs: Sequence[str] | None = None,
        diffs: Sequence[str] | None = None,
        **kwargs: Array,
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """As `forward_all`, with a `backward` for each batch. `kwargs` has inputs and top diffs."""
        sides = (
            {x: kwargs[x] for x in names if x in kwargs} for names in (self.inputs, self.outputs)
        )
        outs, gradients = [], []
        for inputs, seeds in zip_longest(*map(self._batch, sides), fillvalue=dict[str, Any]()):
            outs.append(_copied(self.forward(blobs, **inputs)))
            gradients.append(_copied(self.backward(diffs, **seeds)))
        return _joined(outs, kwargs), _joined(gradients, kwargs)

    def set_input_arrays(self, data: Array, labels: Array) -> None:
        if not isinstance(layer := self.layers[0], MemoryData):
            raise error("bad-option", "`set_input_arrays` needs a `MemoryData` as the first layer")
        layer.reset(data, labels)

    def clear_param_diffs(self) -> None:
        for blob in (blob for layer in self.layers for blob in layer.blobs):
            blob.diff[...] = 0

    def copy_from(self, path: StrPath) -> None:
        """Loads the layers of a caffemodel or an HDF5 file by name, and ignores the others."""
        for name, saved in read_weights(Path(path)).layers.items():
            if name in self._layer_names:
                weight_files.load(self._layout.layers[self._layer_names.index(name)], saved)
                self._layout.unfilled.pop(name, None)

    load_hdf5 = copy_from

    def share_with(self, other: Net) -> None:
        """Makes the layers use the very parameters of their namesakes in the other net."""
        for name in self.params.keys() & other.params.keys():
            if [x.dims for x in self.params[name]] != [x.dims for x in other.params[name]]:
                raise error("weights-mismatch", f"layer `{name}` has other shapes in the other net")
            for mine, theirs in zip(self.params[name], other.params[name], strict=True):
                mine.share(theirs)

    def save(self, path: StrPath) -> None:
        weight_files.save(Path(path), self._network.model.graph.name, self._layout.layers)

    def save_hdf5(self, path: StrPath) -> None:
        weight_files.save_hdf5(Path(path), self._layout.layers)

    # pycaffe's own private methods, which converters call. An id is a place in `_blob_names`.

    def _bottom_ids(self, layer: int) -> list[int]:
        return self._ids(self._layout.layers[layer].message.bottom)

    def _top_ids(self, layer: int) -> list[int]:
        return self._ids(self._layout.layers[layer].message.top)

    def _ids(self, names: Sequence[str]) -> list[int]:
        return [*map(self._blob_names.index, names)]

    def _by_layer(self, items: Sequence[Any]) -> OrderedDict[str, Any]:
        return OrderedDict(zip(self._layer_names, items, strict=True))

    def _index(self, name: str | None, default: int) -> int:
        if name is None:
            return default
        if name not in self._layer_names:
            advice = suggest(name, self._layer_names)
            raise ValueError(f"the net has no layer `{name}`" + f": {advice}" * bool(advice))
        return self._layer_names.index(name)

    def _range(self, start: str | None, end: str | None, *extra: Any) -> _Range:
        layout = self._layout
        first, last = self._index(start, 0), self._index(end, len(layout.layers) - 1)
        names = self.outputs if end is None else self.top_names[end]
        results = {name: layout.blobs[name] for name in (*names, *extra)}
        needed = [*results.values(), *layout.selections]
        if not results and end is None:  # the users of a net that ends in Silence read its bottoms
            needed += (blob for each in layout.layers if not each.tops for blob in each.bottoms)
        # A script that steps through the layers should not wait for a compiler at each.
        stages = stages_of(
            self._network,
            layout.layers[first : last + 1],
            layout.blobs,
            needed,
            is_patient=start is not None,
        )
        return _Range(stages, results)

    def _assign(self, side: str, arrays: Mapping[str, Array], names: Sequence[str]) -> None:
        """Copies keyword arguments into `data` or `diff`. The messages are pycaffe's own."""
        others, unsized = _COMPLAINTS[side]
        if arrays.keys() != set(names):
            raise Exception(others)
        for name, array in arrays.items():
            view = getattr(self._layout.blobs[name], side)
            if len(array) != len(view):
                raise Exception(unsized)
            view[...] = array

    def _batch(self, arrays: Mapping[str, Array]) -> Iterator[dict[str, Any]]:
        """Cuts arrays into batches of the first blob's size, the last filled up with zeros."""
        size = self._blobs[0].num
        for start in range(0, len(next(iter(arrays.values()), ())), size):
            yield {
                name: _padded(array[start : start + size], size) for name, array in arrays.items()
            }

    def _warn_of_fillers(self, subject: str) -> None:
        if names := self._layout.take_unfilled():
            warn(f"{subject} {listing(names, 20)}, which will run on fillers, as in Caffe")


def _check(model: Model, report: Report) -> None:
    """Raises where Caffe would abort on the weights. The net itself warns of fillers."""
    if isinstance(model, CaffeModel) and model.parameters.mismatched:
        raise NetcError(*model.parameters.mismatched)
    WORDING.warn(found for found in report if found.code not in ("untrained", "missing-weights"))


def _padded(array: Array, size: int) -> Array:
    missing = [(0, size - len(array))] + [(0, 0)] * (np.ndim(array) - 1)
    return array if len(array) == size else np.pad(array, missing)


def _copied(views: Mapping[str, Array]) -> dict[str, Array]:
    return {name: np.array(view, ndmin=1) for name, view in views.items()}


def _joined(batches: Sequence[Mapping[str, Array]], given: Mapping[str, Array]) -> dict[str, Array]:
    """Joins the batches' results, without those of the padding."""
    if not batches:
        raise error("missing-input", "there is nothing to run: no array was given, or an empty one")
    count = len(next(iter(given.values())))
    return {name: np.concatenate([x[name] for x in batches])[:count] for name in batches[0]}
