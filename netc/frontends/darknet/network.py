"""The graph of a cfg as it grows, and what the lowering of one section may do to it."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable
from typing import NamedTuple

from netc.frontends.darknet.keys import Keys
from netc.frontends.model import SourceLayer
from netc.ir import Blob, DType, Graph, Ints, Node, Origin, Shape, ShapeError, Tensor, Value, ops
from netc.ir.ops import Role
from netc.ir.types import PinnedSizeError, describe
from netc.passes.edits.reinit import FILLS
from netc.support import limits
from netc.support.diagnostics import NetcError, error
from netc.support.names import Namer
from netc.support.source import Span

INPUT = "data"

_HEADS = ("yolo", "region", "Gaussian_yolo", "detection")


class Head(NamedTuple):
    top: Blob
    thresholds: tuple[float, float]  # OpenCV's, for scores and for overlaps
    anchors: int
    classes: int


class Network:
    """Layers have the names and types that OpenCV 4 gives them, and a blob has its layer's name.

    A blob that is not in `values` could not be lowered, or depends on one that could not.
    """

    def __init__(self, name: str, shape: Shape, span: Span, seed: int) -> None:
        self.graph, self.shape, self.seed = Graph(name), shape, seed
        self.fresh = Namer([INPUT])
        data = Blob(INPUT)
        self.layers = [SourceLayer(Origin(INPUT, "Input", span), (), (data,), {})]
        with self.graph.at(self.layers[0].origin):
            image = ops.Input(INPUT, Tensor(DType.FLOAT32, shape), scale=1 / 255, order="rgb")
            self.values = {data: self.graph.add(image).output}
        self.values[data].blob = data
        self.sections: list[SectionBuilder] = []
        self.heads: dict[int, Head] = {}  # by section

    @property
    def stored(self) -> list[Node[ops.Parameter]]:
        """The parameters, in the order of the weights file."""
        return [node for section in self.sections for node in section.stored]


class SectionBuilder:
    """Adds the layers of one section. `top` is the latest, and at first the section's input."""

    def __init__(self, network: Network, keys: Keys) -> None:
        self.network, self.keys, self.index = network, keys, len(network.sections)
        self.top = network.layers[-1].tops[0]
        self.layers: list[SourceLayer] = []
        self.stored: list[Node[ops.Parameter]] = []  # in the order of the weights file
        self.fault: NetcError | None = None
        self._parameters: dict[int, Value] = {}
        network.sections.append(self)

    @property
    def is_unmeasured(self) -> bool:
        """Whether it could not be lowered, and may have weights. Later ones then have no place."""
        has_failed = self.top not in self.network.values
        return has_failed and self.keys.section.name not in _HEADS

    def sources(self, key: str) -> list[Blob]:
        """The results of the sections that a key lists. A negative number counts back."""
        indices = [i + self.index if i < 0 else i for i in self.keys.integers(key)]
        for index in indices:
            if not 0 <= index < self.index:
                predicate = f"is section {self.index}, so it cannot read section {index}"
                raise self.keys.error(predicate, key, code="unknown-blob")
        return [self.network.sections[index].top for index in indices]

    def add(
        self, name: str, type: str, compute: Callable[..., Value] | None, *bottoms: Blob
    ) -> None:
        """Adds a layer on `bottoms`, or else on `top`. `{}` in its name is the section's number.

        Without `compute`, the layer is one that netc cannot lower.
        """
        network, bottoms = self.network, bottoms or (self.top,)
        self.top, self._parameters = Blob(network.fresh(name.format(self.index))), {}
        origin = Origin(self.top.name, type, self.keys.section.span)
        layer = SourceLayer(origin, bottoms, (self.top,), self._parameters, compute is not None)
        self.layers.append(layer)
        network.layers.append(layer)
        if compute and all(blob in network.values for blob in bottoms):
            try:
                with network.graph.at(origin):
                    self._define(origin, compute, [network.values[blob] for blob in bottoms])
            except NetcError as failure:
                self.fault = failure

    def parameter(self, role: Role, shape: Ints) -> Value:
        """The layer's next blob, without values. It also comes next in the weights file."""
        if math.prod(shape) > limits.BLOB_ELEMENTS:
            predicate = f"needs weights of {describe(shape)}, which is past the limit"
            raise self.keys.error(predicate, code="limit")
        name, index = self.top.name, len(self._parameters)
        op = ops.Parameter(
            *(name, index, role, shape),
            lr_mult=float(role not in (Role.MEAN, Role.VARIANCE)),
            filler=FILLS[role],
            seed=zlib.crc32(f"{self.network.seed}:{name}:{index}".encode()),
        )
        self.stored.append(self.network.graph.add(op))
        self._parameters[index] = self.stored[-1].output
        return self._parameters[index]

    def _define(self, origin: Origin, compute: Callable[..., Value], inputs: list[Value]) -> None:
        if any(x.produced_by(ops.YoloHead) for x in inputs):
            predicate = "reads the result of a `[yolo]` or `[region]`"
            advice = "go on from an earlier section with `[route]`"
            raise self.keys.error(predicate, code="unsupported", help=advice)
        try:
            y = compute(*inputs)
        except ShapeError as fault:
            is_pinned = isinstance(fault, PinnedSizeError)
            advice = "give numbers for those sizes in `--input-shape`" * is_pinned
            raise error(fault.code, f"in {origin}, {fault}", origin.span, help=advice) from None
        if math.prod(n for n in y.shape if isinstance(n, int)) > limits.BLOB_ELEMENTS:
            predicate = f"would give {describe(y.shape)}, which is past the limit"
            raise self.keys.error(predicate, code="limit")
        y = ops.Identity()(y) if y.blob else y
        y.blob, self.network.values[self.top] = self.top, y
