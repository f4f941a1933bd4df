"""Gives each layer its blobs: from the weights file, from the prototxt, or from its filler."""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping, Sequence

from netc import limits
from netc.diagnostics import Report, counted, error, listing, suggest
from netc.frontends.caffe.blobs import SavedBlob, read_blob
from netc.frontends.caffe.weights import Weights
from netc.ir import Array, Graph, Ints, Value
from netc.ir.fillers import Filler
from netc.ir.ops import Parameter, Role
from netc.ir.types import describe
from netc.options import Options
from netc.proto import Message

_USE_FILLER = "`--allow-missing-weights` uses the layer's filler instead"


class Parameters:
    def __init__(
        self, layers: Sequence[Message], weights: Weights | None, options: Options, report: Report
    ) -> None:
        self.weights, self.options, self.report = weights, options, report
        self._missing: dict[Message, None] = {}
        self._shared: dict[str, Value] = {}
        self._filler_bytes = 0

        # Caffe matches by name alone, and only to the first layer of that name.
        first = {layer.name: layer for layer in reversed(layers)}
        self._saved: dict[Message, Mapping[int, Message | SavedBlob]] = {
            layer: dict(enumerate(layer.blobs)) for layer in layers if layer.blobs
        }
        for name, blobs in weights.layers.items() if weights else ():
            if name in first and (blobs or first[name] not in self._saved):
                self._saved.pop(first[name], None)
                self._saved[first[name]] = blobs
        self._unused = (
            [name for name, blobs in weights.layers.items() if blobs and name not in first]
            if weights
            else []
        )

        # Every sharer has a copy in the file, and the one that is loaded last wins for all.
        self._last_copy = {
            spec.name: (layer, index)
            for layer, blobs in self._saved.items()
            for index, spec in enumerate(layer.param)
            if spec.name and index in blobs
        }

    def count(self, layer: Message) -> int | None:
        """How many blobs were saved for the layer, if it was saved at all."""
        return len(self._saved[layer]) if layer in self._saved else None

    def saved(self, layer: Message, index: int) -> SavedBlob | None:
        holder, index = self._last_copy.get(_spec(layer, index).name, (layer, index))
        blob = self._saved.get(holder, {}).get(index)
        return (
            read_blob(blob, f"blob {index} of layer `{holder.name}`")
            if isinstance(blob, Message)
            else blob
        )

    def trained(
        self, layer: Message, index: int, shape: Ints, filler: Filler | None = None
    ) -> Array | None:
        """The saved values of a blob. Where there are none, says so as loudly as that deserves."""
        spec = _spec(layer, index)
        if (blob := self.saved(layer, index)) is None:
            if self.weights and filler and not filler.is_random and spec.lr_mult == 0:
                message = f"the weights lack the frozen layer `{layer.name}`, so it runs on its {filler.kind} filler, as in Caffe"
                self.report.note("filler-used", message, layer.span("name"))
            else:
                self._missing[layer] = None
            return None
        if blob.fits(shape) or (
            spec.name and self._is_permissive(layer, index) and blob.array.size == math.prod(shape)
        ):
            return blob.array.reshape(shape)
        message = f"layer `{layer.name}` needs blob {index} in shape {describe(shape)}, but the weights have shape {describe(blob.array.shape)}"
        self._mismatch(layer, message)
        return None

    def value(
        self,
        graph: Graph,
        layer: Message,
        index: int,
        shape: Ints,
        view: Ints,
        role: Role,
        filler: Filler,
    ) -> Value:
        spec = _spec(layer, index)
        trained = self.trained(layer, index, shape, filler)
        if (owner := self._shared.get(spec.name)) is not None:
            if owner.shape != view and not (
                spec.share_mode == "PERMISSIVE" and owner.type.size == math.prod(view)
            ):
                message = f"the shared blob `{spec.name}` has shape {describe(owner.shape)}, but layer `{layer.name}` needs {describe(view)}"
                raise error("shape-mismatch", message, spec.span("name"))
            return owner.reshape(*view)
        if trained is None:
            self.reserve(layer, shape)
        seed = zlib.crc32(f"{self.options.seed}:{layer.name}:{index}".encode())
        array = None if trained is None else trained.reshape(view)
        op = Parameter(
            layer.name,
            index,
            role,
            view,
            array,
            spec.lr_mult,
            spec.decay_mult,
            spec.name,
            filler=filler,
            seed=seed,
        )
        value = graph.add(op).output
        if spec.name:
            self._shared[spec.name] = value
        return value

    def reserve(self, layer: Message, shape: Ints) -> None:
        """Counts a blob that netc has to make up towards the limit."""
        self._filler_bytes += 4 * math.prod(shape)
        if self._filler_bytes > limits.FILLER_BYTES:
            self._filler_bytes -= 4 * math.prod(shape)
            message = f"with a blob of {describe(shape)}, layer `{layer.name}` takes the fillers past their limit of {limits.FILLER_BYTES >> 30} GiB"
            raise error("limit", message, layer.span("name"))

    def check_count(self, layer: Message, used: int) -> None:
        saved = self.count(layer) or 0
        if saved > used or (0 < saved < used and layer in self._missing):
            self._missing.pop(layer, None)
            self._mismatch(
                layer,
                f"layer `{layer.name}` has {counted(used, 'blob')}, but the weights have {saved}",
            )

    def report_missing(self) -> None:
        if not self._missing:
            return
        first = next(iter(self._missing))
        names = listing(layer.name for layer in self._missing)
        if self.weights is None:
            message = "no weights were given, so the model is untrained: its fillers made up the parameters"
            self.report.warn("untrained", message, help="name the caffemodel with `-w`")
            return
        message = f"the weights file `{self.weights.path}` lacks {names}"
        if self.options.allow_missing_weights:
            self.report.warn(
                "missing-weights", f"{message}, which will run on fillers", first.span("name")
            )
            return
        if self.weights.layers.get(first.name):
            hint = "Caffe loads weights only into the first layer of a name"
        else:
            hint = (
                suggest(first.name, self._unused)
                or (self._unused and f"it has {listing(self._unused, 4)}, which the model lacks")
                or ""
            )
        self.report.add(
            error("missing-weights", message, first.span("name"), label=hint, help=_USE_FILLER)
        )

    def _is_permissive(self, layer: Message, index: int) -> bool:
        holder = self._last_copy.get(_spec(layer, index).name, (layer, index))
        return "PERMISSIVE" in (_spec(layer, index).share_mode, _spec(*holder).share_mode)

    def _mismatch(self, layer: Message, message: str) -> None:
        if self.options.allow_missing_weights:
            self.report.warn("weights-mismatch", message, layer.span("name"))
        else:
            self.report.add(
                error("weights-mismatch", message, layer.span("name"), help=_USE_FILLER)
            )


def _spec(layer: Message, index: int) -> Message:
    specs: list[Message] = layer.param
    return specs[index] if index < len(specs) else Message(layer.schema.schema["ParamSpec"])
