"""What a lowering is given: the layer's fields, its blobs, and a way to refuse."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from netc import limits
from netc.diagnostics import NetcError, Report, error, suggest
from netc.frontends.caffe.parameters import Parameters
from netc.frontends.model import requested_shape
from netc.ir import Array, Blob, Dim, DType, Graph, Origin, Tensor, Value, fillers
from netc.ir.dims import symbol
from netc.ir.fillers import Filler
from netc.ir.ops import Role
from netc.ir.types import describe, pinned_shape
from netc.names import Namer
from netc.options import Options
from netc.proto import Message


@dataclass
class Context:
    """What the layers of one net have in common."""

    graph: Graph
    parameters: Parameters
    options: Options
    report: Report
    needed: set[Blob] | None  # None where everything is
    symbols: Namer
    files: list[Path] = field(default_factory=list)


class Layer:
    """`param` is the layer's own block, and `message` the whole LayerParameter."""

    def __init__(self, context: Context, message: Message, block: str | None = None) -> None:
        self.context = context
        self.graph = context.graph
        self.message = message
        self.name: str = message.name
        self.tops: list[str] = message.top
        self.param: Message = message[block] if block else message
        self.origin = Origin(message.name, message.type, message.span("name"))
        self.parameters: dict[int, Value] = {}
        self.blob_count = 0

    @property
    def is_training(self) -> bool:
        return (self.message.get("phase") or self.context.options.phase) == "TRAIN"

    @property
    def saved_blobs(self) -> int | None:
        """How many blobs the weights hold for this layer. Forks are told apart by it."""
        return self.context.parameters.count(self.message)

    def blob(
        self,
        index: int,
        shape: Sequence[Dim],
        role: Role = Role.WEIGHT,
        filler: str | float = 0.0,
        *,
        view: Sequence[Dim] | None = None,
    ) -> Value:
        """Blob `index`, saved in `shape` and seen in `view`.

        `filler` is the field of `param` that says how it starts, or the constant that it starts as.
        """
        sizes = self._sizes(index, shape)
        start = self.filler(self.param[filler]) if isinstance(filler, str) else Filler(value=filler)
        if start.kind == "bilinear" and (len(sizes) != 4 or sizes[2] != sizes[3]):
            raise self.error(
                f"has a bilinear filler, which cannot fill {describe(sizes)}", str(filler)
            )
        seen = sizes if view is None else pinned_shape(tuple(view), "the blob's shape")
        value = self.context.parameters.value(
            self.graph, self.message, index, sizes, seen, role, start
        )
        self.parameters[index] = value
        return value

    def trained(self, index: int, shape: Sequence[Dim]) -> Array | None:
        """The saved values of a blob that does not go into the graph as it is."""
        return self.context.parameters.trained(self.message, index, self._sizes(index, shape))

    def filler(self, given: Message) -> Filler:
        if given.type not in fillers.KINDS:
            raise error(
                "bad-parameter",
                f"there is no filler `{given.type}`",
                given.span("type"),
                help=suggest(given.type, fillers.KINDS),
            )
        return Filler(
            given.type,
            given.value,
            given.min,
            given.max,
            given.mean,
            given.std,
            given.sparse,
            given.variance_norm,
        )

    def feed(self, index: int, declared: Sequence[Dim] | None) -> Value | None:
        """Makes a top an input of the graph, unless nothing needs it."""
        name, context = self.tops[index], self.context
        if context.needed is not None and Blob(name) not in context.needed:
            return None
        if name in context.options.input_shapes:
            shape = requested_shape(context.options.input_shapes[name])
        elif declared is not None and all(dim > 0 for dim in declared if isinstance(dim, int)):
            shape = tuple(declared)
        else:
            what = (
                "does not say the shape of"
                if declared is None
                else f"gives the shape {describe(tuple(declared))} to"
            )
            advice = f"pass `--input-shape {name}=1,3,224,224`, with its own sizes"
            advice += ", or `--deploy` if it is a label" if index else ""
            context.report.add(
                error(
                    "missing-shape",
                    f"{self.origin} {what} `{name}`",
                    self.message.span("top", index),
                    help=advice,
                )
            )
            return None
        return self.graph.add_input(name, Tensor(DType.FLOAT32, shape))

    def axis(self, x: Value, name: str = "axis", block: Message | None = None) -> int:
        """The axis of `x` that a field names, counted from the front."""
        axis: int = (block or self.param)[name]
        if not -x.rank <= axis < x.rank:
            raise self.error(f"has `{name}` {axis}, but its input is {describe(x.shape)}", name)
        return axis % x.rank

    def positive(self, name: str) -> int:
        value: int = self.param[name]
        if value <= 0:
            raise self.error(
                f"needs `{name}` to be positive" if self.param.has(name) else f"needs `{name}`",
                name,
            )
        return value

    def count(self) -> Dim:
        """A new symbol, for a size that the data decides."""
        return symbol(self.context.symbols("count"))

    def error(
        self, predicate: str, name: str = "", *, code: str = "bad-parameter", help: str = ""
    ) -> NetcError:
        """A refusal that reads "`Type` layer `name` <predicate>", and points at a field of `param`."""
        span = self.param.span(name) if self.param.has(name) else self.origin.span
        return error(code, f"{self.origin} {predicate}", span, help=help)

    def _sizes(self, index: int, shape: Sequence[Dim]) -> tuple[int, ...]:
        self.blob_count = max(self.blob_count, index + 1)
        sizes = pinned_shape(tuple(shape), "a size that its weights depend on")
        if min(sizes, default=1) < 1:
            raise self.error(f"would have a blob of shape {describe(sizes)}")
        if math.prod(sizes) > limits.BLOB_ELEMENTS or len(sizes) > limits.RANK:
            raise self.error(
                f"has a blob of {describe(sizes)}, over Caffe's limit of {limits.BLOB_ELEMENTS:,} values",
                code="limit",
            )
        return sizes
