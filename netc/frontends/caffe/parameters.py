"""Gives each layer its blobs: from `--set-blob`, the weights file, the prototxt or its filler."""

from __future__ import annotations

import copy
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from netc.formats.caffe.blobs import SavedBlob, read_blob
from netc.formats.caffe.weights import Weights
from netc.formats.proto import Message
from netc.frontends import set_blobs
from netc.frontends.caffe.outputs import distinct_names
from netc.frontends.caffe.search import passed_over
from netc.frontends.caffe.unused import NORMALISERS, skipped_normalisers
from netc.frontends.reading import Reading
from netc.ir import Array, Graph, Ints, Op, Value
from netc.ir.fillers import Filler
from netc.ir.ops import Parameter, Role
from netc.ir.types import describe
from netc.passes.edits import reinit
from netc.support import limits
from netc.support.diagnostics import Diagnostic, Report, counted, error, listing, suggest

_SET_BLOB = "`--set-blob LAYER=FILE.npy` gives values that callers set after loading"
_USE_FILLER = "`--allow-missing-weights` uses the layer's filler instead"


class Parameters:
    def __init__(
        self, layers: Sequence[Message], weights: Weights | None, options: Reading, report: Report
    ) -> None:
        self.weights, self.options, self.report = weights, options, report
        self.set_by_user: set[Op] = set()
        self.mismatched: list[Diagnostic] = []  # as errors, even where they are allowed
        self._designed: set[Message] = set()  # their fillers are their values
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
        if weights:
            self._load_twins(layers, weights)
        self._unused = [name for name, blobs in in_file.items() if blobs and name not in first]
        self._holders = {
            spec.name: (layer, index)
            for layer, blobs in self._saved.items()
            for index, spec in enumerate(layer.param)
            if spec.name and index in blobs
        }
        self._names = first.keys()
        named = dict(zip(distinct_names([layer.name for layer in layers]), layers, strict=True))
        given = set_blobs.blobs_to_set(options, named, report)
        self._set = {(named[name], index): values for (name, index), values in given.items()}
        for layer, index in self._set:
            if shared_as := _spec(layer, index).name:
                self._holders[shared_as] = layer, index

    def silenced(self) -> Parameters:
        """Returns a copy for layers with made-up shapes, which reports only missing weights."""
        twin = copy.copy(self)
        twin.report, twin._shared, twin._misfit_ratios = Report(), {}, set()
        return twin

    def count(self, layer: Message) -> int:
        """How many blobs were saved for the layer."""
        return len(self._saved.get(layer, ()))

    def may_be_saved(self, layer: Message) -> bool:
        """Whether its values come from the weights. The driver reads safetensors later."""
        is_pending = self.weights is not None and self.weights.is_unreadable
        return bool(self.count(layer) or is_pending) and not self._is_reinitialised(layer)

    def saved(self, layer: Message, index: int) -> SavedBlob | None:
        holder, index = self._holder(layer, index)
        if (holder, index) in self._set:
            return SavedBlob(self._set[holder, index])
        blob = self._saved.get(holder, {}).get(index)
        if isinstance(blob, Message):
            return read_blob(blob, f"blob {index} of layer `{holder.name}`")
        return blob

    def trained(self, layer: Message, index: int, shape: Ints) -> Array | None:
        """The saved values of a blob. Where there are none, that is reported."""
        if (blob := self.saved(layer, index)) is None:
            if self.count(layer):
                self._short.add(layer)
            else:
                self._missing[layer] = None
        elif self._holder(layer, index) in self._set:
            return set_blobs.fitted(blob.array, layer.name, index, shape)
        elif blob.fits(shape) or self._is_permitted(layer, index, blob, shape):
            return blob.array.reshape(shape)
        else:
            self._misfit(layer, index, shape, blob.array.shape)
        return None

    def value(self, graph: Graph, layer: Message, blank: Parameter, saved_as: Ints) -> Value:
        """The parameter `blank`, with its saved values and what `param` says of it."""
        spec = _spec(layer, blank.index)
        if self._runs_on_filler(layer, blank):
            self.reserve(layer, saved_as)
            trained: Array | None = blank.filler.draw(blank.shape, 0)
        else:
            trained = self.trained(layer, blank.index, saved_as)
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
        if self._holder(layer, blank.index) in self._set:
            self.set_by_user.add(op)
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
        for index in (index for owner, index in self._set if owner is layer and index >= used):
            self.report.add(set_blobs.no_such_blob(layer.name, index, used))
        if (saved := self.count(layer)) > used or layer in self._short:
            message, advice = f"layer `{layer.name}` has {counted(used, 'blob')}", ""
            if abs(saved - used) == 1 and max(saved, used) <= 2:
                advice = "compare `bias_term` with the net that was trained"
            self._mismatch(layer, f"{message}, but the weights have {saved}", advice)

    def report_gaps(self, lowered: Sequence[Message]) -> None:
        """Reports the layers that the weights lack, and saved BatchNorms that the net skips."""
        needed = [layer for layer in self._missing if not self._is_reinitialised(layer)]
        if self.weights is None:
            if self._missing:
                self._report_untrained(needed)
        elif self.weights.is_unreadable:
            return
        elif needed:
            self._report_missing(self.weights, needed)
        elif self.weights.is_untrained:
            message = f"netc made `{self.weights.path}` from fillers, so the model is untrained"
            self.report.warn("untrained", message)
        elif not any(layer.type in NORMALISERS for layer in self._missing):  # or they were renamed
            self._report_skipped(self.weights, lowered)

    def _load_twins(self, layers: Sequence[Message], weights: Weights) -> None:
        """Settles layers that share a name, where each of them was saved.

        Caffe leaves all but the first on their fillers. That is followed where the fillers are
        meant as values. Elsewhere the net can only have run in OpenCV, which loads them in order.
        """
        by_name: dict[tuple[str, str], list[Message]] = {}
        for saved in (layer for layer in weights.structure if layer.blobs):
            by_name.setdefault((saved.name, saved.type), []).append(saved)
        for key, copies in by_name.items():
            twins = [x for x in layers if (x.name, x.type) == key] if len(copies) > 1 else []
            if len(twins) != len(copies):
                continue
            message = f"{len(twins)} layers are called `{key[0]}`, so "
            if all(map(_has_fixed_filler, twins[1:])):
                self._designed.update(twins[1:])
                message += "all but the first run on their fillers, as in Caffe"
                self.report.note("filler-used", message, twins[1].span("name"))
            else:
                pairs = zip(twins, copies, strict=True)
                self._saved.update((x, dict(enumerate(saved.blobs))) for x, saved in pairs)
                message += "they take the saved layers of that name in order, as in OpenCV"
                self.report.note("fork-reading", message, twins[1].span("name"))

    def _report_untrained(self, needed: Sequence[Message]) -> None:
        names = [layer.name for layer in needed]
        wants_values = (
            names and self.options.needs_values and not self.options.allow_missing_weights
        )
        if wants_values and (failure := passed_over(self.options.model, names)):
            self.report.add(failure)
        else:
            message = "no weights were given, so the model is untrained: its fillers made them up"
            self.report.warn("untrained", message, help="name the caffemodel with `-w`")

    def _report_missing(self, weights: Weights, needed: Sequence[Message]) -> None:
        first = needed[0]
        names, span = listing(layer.name for layer in needed), first.span("name")
        message = f"the weights file `{weights.path}` lacks {names}"
        if self.options.allow_missing_weights:
            self.report.warn("missing-weights", f"{message}, which will run on fillers", span)
            return
        hint = suggest(first.name, self._unused)
        if weights.layers.get(first.name):
            hint = "Caffe loads weights only into the first layer of a name"
        elif self._unused and not hint:
            hint = f"it has {listing(self._unused, 4)}, which the model lacks"
        advice = f"{_SET_BLOB}; {_USE_FILLER}"
        self.report.add(error("missing-weights", message, span, label=hint, help=advice))

    def _report_skipped(self, weights: Weights, lowered: Sequence[Message]) -> None:
        skipped = skipped_normalisers(weights, self._names)
        layers = (x for x in lowered if x.name in skipped and not self._is_reinitialised(x))
        if (layer := next(layers, None)) is None:
            return
        found = " and ".join(f"the {each.type} `{each.name}`" for each in skipped[layer.name])
        message = f"the weights have {found} after layer `{layer.name}`, where the net has none"
        if self.options.allow_missing_weights:
            self.report.warn("weights-mismatch", message, layer.span("name"))
            return
        advice = "use the prototxt that was trained, which `-O2` merges"
        advice += "; `--allow-missing-weights` skips them as Caffe does"
        self.report.add(error("weights-mismatch", message, layer.span("name"), help=advice))

    def _is_reinitialised(self, layer: Message) -> bool:
        return reinit.is_chosen(layer.name, self.options.edits.reinit)

    def _holder(self, layer: Message, index: int) -> tuple[Message, int]:
        return self._holders.get(_spec(layer, index).name, (layer, index))

    def _is_permitted(self, layer: Message, index: int, blob: SavedBlob, shape: Ints) -> bool:
        own, holder = _spec(layer, index), _spec(*self._holder(layer, index))
        is_permissive = bool(own.name) and "PERMISSIVE" in (own.share_mode, holder.share_mode)
        return is_permissive and blob.array.size == math.prod(shape)

    def _runs_on_filler(self, layer: Message, blank: Parameter) -> bool:
        """Whether a blob that was not saved has a filler that was meant to be its values."""
        filler, is_statistic = blank.filler, blank.role in (Role.MEAN, Role.VARIANCE)
        if filler.is_random or is_statistic or self.saved(layer, blank.index) is not None:
            return False
        if layer in self._designed or any(owner is layer for owner, _ in self._set):
            return True
        # Zeros, and a scale of 1, are only where training starts.
        is_neutral = filler == Filler() or (blank.role == Role.SCALE and filler.value == 1)
        if blank.index or is_neutral or self.count(layer) or not self._may_be_unsaved(layer):
            return False
        self._designed.add(layer)
        message = f"the weights lack the layer `{layer.name}`"
        message += f", so it runs on its {filler.kind} filler, as in Caffe"
        self.report.note("filler-used", message, layer.span("name"))
        return True

    def _may_be_unsaved(self, layer: Message) -> bool:
        """Whether the weights may lack the layer: it is frozen, or `--set-blob` is in use."""
        is_frozen = bool(layer.param) and not any(spec.lr_mult for spec in layer.param)
        has_file = self.weights is not None and not self.weights.is_unreadable
        return bool(self._set) or (is_frozen and has_file)

    def _misfit(self, layer: Message, index: int, shape: Ints, saved: Ints) -> None:
        """Reports a blob of the wrong shape, unless that follows from an earlier layer's."""
        if self._is_reinitialised(layer):
            return
        ratio = math.prod(shape) / math.prod(saved)
        differs_in_inputs = len(shape) > 1 and saved[-len(shape) :][:1] == shape[:1]
        follows = ratio in self._misfit_ratios and (differs_in_inputs or len(shape) < 2)
        if layer not in self._misfits and (self.options.allow_missing_weights or not follows):
            message = f"layer `{layer.name}` needs blob {index} in shape {describe(shape)}"
            message += f", but the weights have shape {describe(saved)}"
            hint = "`--reinit` with its name starts a resized layer afresh"
            if differs_in_inputs:
                hint = "its input has another size than in training; see `--input-shape`"
            self._mismatch(layer, message, hint)
        self._misfits.add(layer)
        self._misfit_ratios.add(ratio)

    def _mismatch(self, layer: Message, message: str, hint: str) -> None:
        span = layer.span("name")
        if self._is_reinitialised(layer):
            return
        self.mismatched += error("weights-mismatch", message, span, label=hint).diagnostics
        if self.options.allow_missing_weights:
            self.report.warn("weights-mismatch", message, span)
        else:
            self.report.add(error("weights-mismatch", message, span, label=hint, help=_USE_FILLER))


def _has_fixed_filler(layer: Message) -> bool:
    blocks = (layer.convolution_param, layer.inner_product_param)
    fillers = (block.weight_filler for block in blocks)
    return any(x.type == "bilinear" or (x.type == "constant" and x.value) for x in fillers)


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
