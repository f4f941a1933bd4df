"""What a lowering is given: the layer's fields, its blobs, and a way to refuse."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from netc.formats.caffe.schema import FILLER_FIELDS
from netc.formats.proto import Message
from netc.frontends.caffe.net import Net
from netc.frontends.caffe.parameters import Parameters
from netc.frontends.model import requested_shape
from netc.frontends.reading import Reading
from netc.ir import Array, Blob, Dim, DType, Graph, Ints, Origin, Shape, Tensor, Value, fillers
from netc.ir.dims import product, symbol
from netc.ir.fillers import Filler
from netc.ir.graph import BlobSlot
from netc.ir.ops import Parameter, Role
from netc.ir.ops.windows import Pads
from netc.ir.types import describe, pinned_shape
from netc.support import limits
from netc.support.diagnostics import NetcError, Report, error, suggest
from netc.support.names import Namer
from netc.support.source import Span


@dataclass
class Context:
    """What the layers of one net have in common."""

    graph: Graph
    parameters: Parameters
    options: Reading
    report: Report
    needed: set[Blob] | None  # None where everything is
    net: Net
    files: list[Path] = field(default_factory=list)
    warned: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        dims = (dim for shape in self.options.input_shapes.values() for dim in shape)
        self.input_symbols = {dim for dim in dims if isinstance(dim, str)}
        self.symbols = Namer(self.input_symbols)


class Layer:
    """A layer being lowered. `param` is its own block, and `message` the whole LayerParameter."""

    def __init__(self, context: Context, message: Message, block: str | None = None) -> None:
        self.context = context
        self.graph = context.graph
        self.message = message
        self.name: str = message.name
        self.tops: list[str] = message.top
        self.block = block
        self.param: Message = message[block] if block else message
        self.origin = Origin(message.name, message.type, message.span("name"))
        self.parameters: dict[int, Value] = {}
        self.blob_count = 0
        self.saved_shapes: dict[int, Ints] = {}  # by index, as a weights file holds them

    @property
    def is_training(self) -> bool:
        return (self.message.get("phase") or self.context.options.phase) == "TRAIN"

    @property
    def saved_blobs(self) -> int:
        """How many blobs the weights hold for this layer. Forks are told apart by it."""
        return self.context.parameters.count(self.message)

    @property
    def in_place_top(self) -> int | None:
        """The first top that is also the bottom at the same position."""
        pairs = enumerate(zip(self.message.bottom, self.tops, strict=False))
        return next((i for i, (bottom, top) in pairs if bottom == top), None)

    def blob(
        self,
        index: int,
        shape: Sequence[Dim],
        role: Role = Role.WEIGHT,
        filler: str | float = 0.0,
        *,
        otherwise: float = 0.0,
    ) -> Value:
        """Blob `index`, from the weights or else from `filler`.

        That is a constant, or the field of `param` that holds a filler. Where the field is absent,
        the constant is `otherwise`.
        """
        sizes = self._sizes(index, shape)
        return self._parameter(index, sizes, sizes, role, self._start(filler, otherwise))

    def vector(
        self,
        index: int,
        shape: Sequence[Dim],
        role: Role,
        filler: str | float = 0.0,
        *,
        otherwise: float = 0.0,
    ) -> Value:
        """A `blob` of one axis or none, which forks and versions save with extra axes of 1."""
        sizes, saved = self._sizes(index, shape), self.saved(index)
        longer = tuple(size for size in sizes if size != 1)
        saved_as = self.saved_shapes.get(index, sizes) if saved is None else sizes
        if saved is not None and saved.squeeze().shape == longer:
            saved_as = saved.shape
        return self._parameter(index, saved_as, sizes, role, self._start(filler, otherwise))

    def saved(self, index: int) -> Array | None:
        """A blob as the weights have it, unchecked."""
        blob = self.context.parameters.saved(self.message, index)
        return None if blob is None else blob.array

    def trained(self, index: int, shape: Sequence[Dim]) -> Array | None:
        """The saved values of a blob that does not go into the graph as it is."""
        sizes = self._sizes(index, shape)
        if (array := self.context.parameters.trained(self.message, index, sizes)) is None:
            self.context.parameters.reserve(self.message, sizes)
        return array

    def blob_slots(self) -> list[BlobSlot]:
        """The layer's blobs in the form that a weights file holds them in."""
        slots, is_saved = [], self.context.parameters.may_be_saved(self.message)
        for index in range(self.blob_count):
            zeros = np.broadcast_to(np.float32(0), self.saved_shapes.get(index, (1,)))
            if (value := self.parameters.get(index)) is not None:
                op = (value.produced_by(Parameter) or value.node.inputs[0].node).op  # if shared
                assert isinstance(op, Parameter)
                slots.append(BlobSlot(zeros, (op.layer, op.index)))
            else:
                saved = self.saved(index) if is_saved else None
                slots.append(BlobSlot(zeros if saved is None else saved, None))
        return slots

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
            context.report.add(self._shapeless(index, declared))
            return None
        return self.graph.add_input(name, Tensor(DType.FLOAT32, shape))

    def axis(self, x: Value, name: str = "axis") -> int:
        """The axis of `x` that a field names, counted from the front."""
        axis: int = self.param[name]
        if not -x.rank <= axis < x.rank:
            raise self.misfit(f"has `{name}` {axis}", x, name)
        return axis % x.rank

    def positive(self, name: str) -> int:
        value: int = self.param[name]
        if not 0 < value < math.inf:
            wanted = f"`{name}` to be positive" if self.param.has(name) else f"`{name}`"
            raise self.error(f"needs {wanted}", name)
        return value

    def reject(self, names: Iterable[str], owner: str) -> None:
        """Refuses fields that share the block, but that only another fork's layer reads."""
        for name in filter(self.param.has, names):
            raise self.error(f"has `{name}`, which only {owner} reads", name, code="ambiguous-fork")

    def count(self) -> Dim:
        """A new symbol, for a size that the data decides."""
        return symbol(self.context.symbols("count"))

    def error(
        self, predicate: str, name: str = "", *, code: str = "bad-parameter", help: str = ""
    ) -> NetcError:
        """The refusal "`Type` layer `name` <predicate>", which points at a field of `param`.

        `bad-parameter` is for what would be wrong with any input.
        """
        blocks = [block for block in self.message.given if block.endswith("_param")]
        if name and blocks and self.block and self.block not in blocks and not help:
            help = f"it has `{blocks[0]}`, which a `{self.message.type}` layer does not read"
        return error(code, f"{self.origin} {predicate}", self._span(name), help=help)

    def misfit(self, predicate: str, x: Value, name: str = "") -> NetcError:
        """The refusal of a field that does not suit the bottom `x`."""
        predicate += f", but its input is {describe(x.shape)}"
        return self.error(predicate, name, code="shape-mismatch")

    def not_in_place(self, reason: str) -> NetcError:
        span = self.message.span("top", self.in_place_top or 0)
        message = f"{self.origin} cannot work in place: {reason}"
        return error("in-place", message, span, help="give this top a new name")

    def warn(self, code: str, predicate: str, name: str = "", *, help: str = "") -> None:
        """Warns once for each code, at the first layer that it concerns."""
        if code not in self.context.warned:
            self.context.warned.add(code)
            message = f"{self.origin} {predicate}"
            self.context.report.warn(code, message, self._span(name), help=help)

    def check_size(self, shape: Shape, what: str) -> None:
        if len(shape) > limits.RANK:
            predicate = f"would give {what} {len(shape)} axes, over the limit of {limits.RANK}"
            raise self.error(predicate, code="limit")
        if isinstance(size := product(shape), int) and size > limits.BLOB_ELEMENTS:
            limit = f"over Caffe's limit of {limits.BLOB_ELEMENTS:,} values"
            raise self.error(f"would make {what} {describe(shape)}, {limit}", code="limit")
        if any(isinstance(dim, int) and dim < 1 for dim in shape):
            raise self.error(f"would make {what} {describe(shape)}", code="shape-mismatch")

    def check_padding(self, x: Value, pads: Pads) -> None:
        """Refuses a padded input past the limit, which a large stride would hide."""
        padded = (extent + sum(pad) for extent, pad in zip(x.shape[2:], pads, strict=True))
        self.check_size(tuple(padded), "each padded channel")

    def check_window(self, cells: int) -> None:
        """Refuses a window past the limit, since some targets unroll it cell by cell."""
        if cells > limits.WINDOW_CELLS:
            limit = f"over the limit of {limits.WINDOW_CELLS:,}"
            raise self.error(f"has a window of {cells:,} cells, {limit}", code="limit")

    def _span(self, name: str) -> Span | None:
        return self.param.span(name) if self.param.has(name) else self.origin.span

    def _sizes(self, index: int, shape: Sequence[Dim]) -> Ints:
        self.blob_count = max(self.blob_count, index + 1)
        sizes = pinned_shape(tuple(shape), "a size that its weights depend on")
        self.check_size(sizes, f"blob {index}")
        return sizes

    def _parameter(
        self, index: int, saved_as: Ints, shape: Ints, role: Role, start: Filler
    ) -> Value:
        if start.kind == "bilinear" and (len(shape) != 4 or shape[2] != shape[3]):
            predicate = f"has a bilinear filler, which cannot fill {describe(shape)}"
            raise self.error(predicate, code="shape-mismatch")
        blank = Parameter(self.name, index, role, shape, filler=start)
        value = self.context.parameters.value(self.graph, self.message, blank, saved_as)
        self.parameters[index], self.saved_shapes[index] = value, saved_as
        return value

    def _start(self, filler: str | float, otherwise: float) -> Filler:
        if not isinstance(filler, str):
            return Filler(value=filler)
        if not self.param.has(filler):
            return Filler(value=otherwise)
        given = self.param[filler]
        if given.type in fillers.KINDS:
            return Filler(*(given[name] for name in FILLER_FIELDS))
        if self.context.parameters.may_be_saved(self.message):
            return Filler(value=otherwise)  # a fork's filler, which will never run
        message, advice = f"there is no filler `{given.type}`", suggest(given.type, fillers.KINDS)
        raise error("bad-parameter", message, given.span("type"), help=advice)

    def _shapeless(self, index: int, declared: Sequence[Dim] | None) -> NetcError:
        name = self.tops[index]
        message = f"{self.origin} does not say the shape of `{name}`"
        if declared is not None:
            message = f"{self.origin} gives `{name}` the shape {describe(tuple(declared))}"
        advice = f"pass `--input-shape {name}=1,3,224,224`, with its own sizes"
        if index and self.message.type != "Input":
            advice += ", or `--deploy` if it is a label"
        return error("missing-shape", message, self.message.span("top", index), help=advice)
