"""Gives each layer its blobs: from the weights file, from the prototxt, or from its filler."""

from __future__ import annotations

import copy
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from netc.formats.caffe.blobs import SavedBlob, read_blob
from netc.formats.caffe.weights import Weights, weights_nearby
from netc.formats.proto import Message
from netc.frontends.reading import Reading
from netc.ir import Array, Graph, Ints, Value
from netc.ir.fillers import Filler
from netc.ir.ops import Parameter, Role
from netc.ir.types import describe
from netc.support import limits
from netc.support.diagnostics import Report, counted, error, listing, suggest

_USE_FILLER = "`--allow-missing-weights` uses the layer's filler instead"


class Parameters:
    def __init__(
        self, layers: Sequence[Message], weights: Weights | None, options: Reading, report: Report
    ) -> None:
        self.weights, self.options, self.report = weights, options, report
        self._missing: dict[Message, None] = {}
        self._short: set[Message] = set()  # saved, but with too few blobs
        self._misfits: set[Message] = set()
        self._misfit_ratios: set[float] = set()
        self._shared: dict[str, Value] = {}
        self._filler_bytes = 0

        # Of several copies of a shared blob, Caffe keeps the first in the net's own text, and the
        # last in the weights file. It matches that file by name, to the first layer of the name.
        self._saved: dict[Message, Mapping[int, Message | SavedBlob]] = {
            layer: dict(enumerate(layer.blobs)) for layer in reversed(layers) if layer.blobs
        }
        first = {layer.name: layer for layer in reversed(layers)}
        in_file = weights.layers if weights else {}
        for name, blobs in in_file.items():
            if name in first and blobs:
                self._saved.pop(first[name], None)
                self._saved[first[name]] = blobs
        self._unused = [name for name, blobs in in_file.items() if blobs and name not in first]
        self._holders = {
            spec.name: (layer, index)
            for layer, blobs in self._saved.items()
            for index, spec in enumerate(layer.param)
            if spec.name and index in blobs
        }

    def silenced(self) -> Parameters:
        """A twin for layers whose shapes are made up. It reports only those that are missing."""
        twin = copy.copy(self)
        twin.report, twin._shared, twin._misfit_ratios = Report(), {}, set()
        return twin

    def count(self, layer: Message) -> int:
        """How many blobs were saved for the layer."""
        return len(self._saved.get(layer, ()))

    def saved(self, layer: Message, index: int) -> SavedBlob | None:
        holder, index = self._holder(layer, index)
        blob = self._saved.get(holder, {}).get(index)
        if isinstance(blob, Message):
            return read_blob(blob, f"blob {index} of layer `{holder.name}`")
        return blob

    def trained(self, layer: Message, index: int, shape: Ints, fixed: str = "") -> Array | None:
        """The saved values of a blob. Where there are none, says so as loudly as that deserves.

        `fixed` is the kind of its filler, where that gives the same meaningful values every time.
        """
        if (blob := self.saved(layer, index)) is None:
            self._absent(layer, index, fixed)
        elif blob.fits(shape) or self._is_permitted(layer, index, blob, shape):
            return blob.array.reshape(shape)
        else:
            self._misfit(layer, index, shape, blob.array.shape)
        return None

    def value(self, graph: Graph, layer: Message, blank: Parameter, saved_as: Ints) -> Value:
        """The parameter `blank`, with its saved values and what `param` says of it."""
        spec, filler = _spec(layer, blank.index), blank.filler
        is_fixed = not filler.is_random and (filler != Filler() or blank.role != Role.WEIGHT)
        trained = self.trained(layer, blank.index, saved_as, filler.kind * is_fixed)
        if (owner := self._shared.get(spec.name)) is not None:
            return _shared(owner, spec, layer, blank.shape)
        if trained is None:
            self.reserve(layer, saved_as)
        op = replace(
            blank,
            trained=None if trained is None else trained.reshape(blank.shape),
            lr_mult=spec.lr_mult,
            decay_mult=spec.decay_mult,
            shared_as=spec.name,
            seed=zlib.crc32(f"{self.options.seed}:{layer.name}:{blank.index}".encode()),
        )
        value = graph.add(op).output
        if spec.name:
            self._shared[spec.name] = value
        return value

    def reserve(self, layer: Message, shape: Ints) -> None:
        """Counts a blob that netc has to make up towards the limit."""
        if (total := self._filler_bytes + 4 * math.prod(shape)) > limits.FILLER_BYTES:
            limit = f"their limit of {limits.FILLER_BYTES >> 30} GiB"
            message = f"layer `{layer.name}` takes the fillers past {limit}"
            raise error("limit", message, layer.span("name"), label=f"it needs {describe(shape)}")
        self._filler_bytes = total

    def check_count(self, layer: Message, used: int) -> None:
        if (saved := self.count(layer)) > used or layer in self._short:
            message = f"layer `{layer.name}` has {counted(used, 'blob')}"
            advice = "compare `bias_term` with the net that was trained"
            advice *= abs(saved - used) == 1 and max(saved, used) <= 2
            self._mismatch(layer, f"{message}, but the weights have {saved}", advice)

    def report_missing(self) -> None:
        if not self._missing or (self.weights and self.weights.is_unreadable):
            return
        if self.weights is None:
            nearby = listing(weights_nearby(self.options.model), 3)
            self.report.warn(
                "untrained",
                "no weights were given, so the model is untrained: its fillers made them up",
                help="name the caffemodel with `-w`" + f"; its folder has {nearby}" * bool(nearby),
            )
            return
        first = next(iter(self._missing))
        names, span = listing(layer.name for layer in self._missing), first.span("name")
        message = f"the weights file `{self.weights.path}` lacks {names}"
        if self.options.allow_missing_weights:
            self.report.warn("missing-weights", f"{message}, which will run on fillers", span)
            return
        hint = suggest(first.name, self._unused)
        if self.weights.layers.get(first.name):
            hint = "Caffe loads weights only into the first layer of a name"
        elif self._unused and not hint:
            hint = f"it has {listing(self._unused, 4)}, which the model lacks"
        self.report.add(error("missing-weights", message, span, label=hint, help=_USE_FILLER))

    def _holder(self, layer: Message, index: int) -> tuple[Message, int]:
        return self._holders.get(_spec(layer, index).name, (layer, index))

    def _is_permitted(self, layer: Message, index: int, blob: SavedBlob, shape: Ints) -> bool:
        own, holder = _spec(layer, index), _spec(*self._holder(layer, index))
        is_permissive = bool(own.name) and "PERMISSIVE" in (own.share_mode, holder.share_mode)
        return is_permissive and blob.array.size == math.prod(shape)

    def _absent(self, layer: Message, index: int, fixed: str) -> None:
        is_frozen = layer.param and not any(spec.lr_mult for spec in layer.param)
        if self.count(layer):
            self._short.add(layer)
        elif not (self.weights and fixed and is_frozen):
            self._missing[layer] = None
        elif index == 0 and not self.weights.is_unreadable:
            message = f"the weights lack the frozen layer `{layer.name}`"
            message += f", so it runs on its {fixed} filler, as in Caffe"
            self.report.note("filler-used", message, layer.span("name"))

    def _misfit(self, layer: Message, index: int, shape: Ints, saved: Ints) -> None:
        """Reports a layer once, and not where it merely follows from an earlier one's outputs."""
        ratio = math.prod(shape) / math.prod(saved)
        differs_in_inputs = len(shape) > 1 and saved[-len(shape) :][:1] == shape[:1]
        follows = ratio in self._misfit_ratios and (differs_in_inputs or len(shape) < 2)
        if layer not in self._misfits and (self.options.allow_missing_weights or not follows):
            message = f"layer `{layer.name}` needs blob {index} in shape {describe(shape)}"
            hint = "its input has another size than in training; see `--input-shape`"
            message += f", but the weights have shape {describe(saved)}"
            self._mismatch(layer, message, hint * differs_in_inputs)
        self._misfits.add(layer)
        self._misfit_ratios.add(ratio)

    def _mismatch(self, layer: Message, message: str, hint: str) -> None:
        span = layer.span("name")
        if self.options.allow_missing_weights:
            self.report.warn("weights-mismatch", message, span)
        else:
            self.report.add(error("weights-mismatch", message, span, label=hint, help=_USE_FILLER))


def _shared(owner: Value, spec: Message, layer: Message, shape: Ints) -> Value:
    is_permitted = spec.share_mode == "PERMISSIVE" and owner.type.size == math.prod(shape)
    if owner.shape != shape and not is_permitted:
        message = f"the shared blob `{spec.name}` has shape {describe(owner.shape)}"
        message += f", but layer `{layer.name}` needs {describe(shape)}"
        raise error("shape-mismatch", message, spec.span("name"))
    return owner.reshape(*shape)


def _spec(layer: Message, index: int) -> Message:
    specs: list[Message] = layer.param
    return specs[index] if index < len(specs) else Message(layer.schema.schema["ParamSpec"])
