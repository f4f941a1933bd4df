"""pycaffe's `Layer`, and the layers that run in Python: the caller's own, and those for data."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from netc.formats.caffe.schema import FILLER_FIELDS
from netc.formats.proto import Message
from netc.frontends.model import SourceLayer
from netc.ir import Array
from netc.ir.fillers import Filler
from netc.support.diagnostics import error
from netc.tools.pycaffe.blob import Blob, BlobVec


class Phase(IntEnum):
    """A number as in BVLC's Caffe, whose `str` is its name as in py-faster-rcnn's."""

    TRAIN, TEST = 0, 1

    def __str__(self) -> str:
        return self.name


class Layer:
    """The base class of a Python layer. The net sets the attributes before it calls `setup`."""

    type: str
    blobs: BlobVec
    param_str: str
    phase: int

    def __init__(self, param: Any = None) -> None:
        pass

    def setup(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        pass

    def reshape(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        pass

    def forward(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        raise error("plugin", f"the class `{type(self).__name__}` has no `forward`")

    def backward(
        self, top: Sequence[Blob], propagate_down: Sequence[bool], bottom: Sequence[Blob]
    ) -> None:
        pass


class WiredLayer(NamedTuple):
    """A layer in a net, with its blobs."""

    message: Message
    position: int | None  # in the model; None for a Split that Caffe inserts
    layer: Layer
    runs_in_python: bool
    bottoms: list[Blob]
    tops: list[Blob]

    @property
    def is_compiled(self) -> bool:
        is_work = self.position is not None and self.message.type != "Input"
        return is_work and not self.runs_in_python


class DataLayer(Layer):
    """A layer that would read a database or a list of files."""

    def __init__(self, source: SourceLayer) -> None:
        self._source = source

    def forward(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        origin = self._source.origin
        advice = "fill its tops and call `forward(start=...)` with a later layer"
        if origin.type == "Python":
            advice = f"import the module of its class before you make the net, or {advice}"
        raise error(
            "unsupported", f"netc does not read the data of {origin}", origin.span, help=advice
        )


class DummyData(DataLayer):
    """Fills a top once with a constant, or in each forward with random numbers."""

    def setup(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        assert self._source.message is not None
        given = self._source.message.dummy_data_param.data_filler
        fillers = [Filler(*(each[name] for name in FILLER_FIELDS)) for each in given]
        self._tops, self._draws = list(zip(top, fillers * len(top), strict=False)), 0
        self._fill(self._tops)

    def forward(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        self._fill([(blob, filler) for blob, filler in self._tops if filler.is_random])

    def _fill(self, tops: Sequence[tuple[Blob, Filler]]) -> None:
        for blob, filler in tops:
            self._draws += 1
            blob.data[...] = filler.draw(blob.dims, self._draws)


class MemoryData(DataLayer):
    """Serves the arrays of `set_input_arrays`, batch after batch and then from the start."""

    _arrays: tuple[Array, ...] = ()

    def setup(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        self._shape = top[0].dims

    def reset(self, data: Array, labels: Array) -> None:
        if (
            data.shape[1:] != self._shape[1:]
            or len(data) % self._shape[0]
            or len(data) != len(labels)
        ):
            message = (
                f"{self._source.origin} needs whole batches of {self._shape}, with a label each"
            )
            raise error("shape-mismatch", message, self._source.origin.span)
        self._arrays, self._next = (data, np.reshape(labels, (-1, 1, 1, 1))), 0

    def forward(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        if not self._arrays:
            message = f"{self._source.origin} has no data"
            raise error("missing-input", message, help="call `set_input_arrays` first")
        stop = self._next + self._shape[0]
        for blob, array in zip(top, self._arrays, strict=False):
            blob.reshape(self._shape[0], *array.shape[1:])
            blob.data[...] = array[self._next : stop]
        self._next = stop % len(self._arrays[0])


def python_layer(source: SourceLayer, phase: int, *, is_fed: bool) -> Layer | None:
    """Returns the layer as an object that runs in Python, or None where it is to be compiled."""
    assert source.message is not None
    kind, param = source.origin.type, source.message.python_param
    if kind == "Python" and (cls := _imported_class(param.module, param.layer)):
        layer = cls(None)
        layer.param_str, layer.phase = param.param_str, Phase(phase)
        vars(layer)["param_str_"] = param.param_str  # its name in py-faster-rcnn's Caffe
        return layer
    if kind == "DummyData":
        return DummyData(source)
    if not is_fed or kind == "Input" or not source.supported:
        return None
    return (MemoryData if kind == "MemoryData" else DataLayer)(source)


def _imported_class(module: str, name: str) -> type[Layer] | None:
    """Looks only in modules that the program has imported: a model never causes an import."""
    main = sys.modules.get("__main__")
    is_script = Path(getattr(main, "__file__", None) or "").stem == module
    found = sys.modules.get(module, main if is_script else None)
    cls = vars(found).get(name) if found else None
    return cls if isinstance(cls, type) and issubclass(cls, Layer) else None
