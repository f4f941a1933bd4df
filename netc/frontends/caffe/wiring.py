"""Turns Caffe's named, mutable blobs into versions, each written once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from netc.formats.proto import Message
from netc.ir import Blob
from netc.support.diagnostics import Label, NetcError, error, suggest

_MOST_SUGGESTIONS = 20  # each one compares against every blob


class WiredLayer(NamedTuple):
    """A layer with the versions of the blobs that it reads and writes.

    `aliases` are new versions of other blobs that share the storage this layer overwrites.
    """

    layer: Message
    bottoms: tuple[Blob, ...]
    tops: tuple[Blob, ...]
    aliases: tuple[Blob, ...]
    faults: list[NetcError]  # they count only if the layer is needed


class Wiring:
    def __init__(
        self, layers: Sequence[Message], wanted: Iterable[str] = (), *, is_whole: bool = True
    ) -> None:
        """Wires the layers. A blob that nothing writes is a fault only if the net `is_whole`."""
        self._is_whole = is_whole
        self.latest: dict[str, Blob] = {}
        self._readers: dict[Blob, Label] = {}
        self._writers: dict[str, Label] = {}
        self._storage: dict[str, list[str]] = {}
        self._last_read = {name: i for i, layer in enumerate(layers) for name in layer.bottom}
        self._last_read.update(dict.fromkeys(wanted, len(layers)))
        self._all_tops = {name for layer in layers for name in layer.top}
        self._unknown: dict[str, NetcError] = {}
        self.steps = [self._connect(i, layer) for i, layer in enumerate(layers)]

    @property
    def unread(self) -> list[str]:
        """The net's outputs, in Caffe's order."""
        unread = (name for name, blob in self.latest.items() if blob not in self._readers)
        return sorted(unread, key=str.encode)

    def needed_for(self, outputs: Iterable[Blob]) -> tuple[list[WiredLayer], set[Blob]]:
        """The steps that these blobs depend on, and the blobs that pass between them."""
        blobs, steps = set(outputs), []
        for step in reversed(self.steps):
            if not blobs.isdisjoint((*step.tops, *step.aliases)):
                steps.append(step)
                blobs.update(step.bottoms)
                blobs.update(Blob(name, version - 1) for name, version in step.aliases)
        return steps[::-1], blobs

    def _connect(self, position: int, layer: Message) -> WiredLayer:
        bottoms = tuple(self.latest.get(name, Blob(name, -1)) for name in layer.bottom)
        faults = [*self._read(layer, bottoms)]
        tops, aliases = [], []
        for i, name in enumerate(layer.top):
            if layer.bottom[i : i + 1] == [name]:
                aliases += self._overwrite(name, position)
            elif name in self.latest:
                # With a misspelt bottom, the layer was probably meant to work in place.
                faults = faults or [self._duplicate(layer, i)]
            elif shares_storage(layer):
                self._storage[name] = self._storage.setdefault(layer.bottom[0], [layer.bottom[0]])
                self._storage[name].append(name)
            self._writers.setdefault(name, _label(layer, "top", i, "first written here"))
            tops.append(self._advance(name))
        self._is_whole &= bool(tops or not layer.faults)  # its `top` may be misspelt
        return WiredLayer(layer, bottoms, tuple(tops), tuple(aliases), faults)

    def _read(self, layer: Message, bottoms: tuple[Blob, ...]) -> Iterator[NetcError]:
        for i, blob in enumerate(bottoms):
            is_overwritten = layer.top[i : i + 1] == [blob.name]
            if blob.version < 0:
                if self._is_whole:
                    yield self._unknown_bottom(layer, i)
            elif is_overwritten and (blob in self._readers or bottoms.count(blob) > 1):
                yield self._still_needed(layer, i, blob)
        for i, blob in enumerate(bottoms):
            self._readers.setdefault(blob, _label(layer, "bottom", i, "read here"))

    def _advance(self, name: str) -> Blob:
        self.latest[name] = Blob(name, self.latest[name].version + 1 if name in self.latest else 0)
        return self.latest[name]

    def _overwrite(self, name: str, position: int) -> list[Blob]:
        def is_live(other: str) -> bool:
            return other in self.latest and self._last_read.get(other, position + 1) > position

        sharers = self._storage.get(name, [])
        sharers[:] = [other for other in sharers if other == name or is_live(other)]
        aliases = []
        for other in sharers:
            if other != name:
                reader = self._readers.get(self.latest[other])
                aliases.append(self._advance(other))
                if reader:
                    self._readers[aliases[-1]] = reader
        return aliases

    def _unknown_bottom(self, layer: Message, index: int) -> NetcError:
        """Returns the error for a missing blob.

        It is equal for all readers, so is reported once.
        """
        if (name := layer.bottom[index]) in self._unknown:
            return self._unknown[name]
        if name in self._all_tops and layer.top[index : index + 1] != [name]:
            advice = "a later layer writes it, but Caffe runs the layers in the order of the file"
        else:
            advice = suggest(name, self.latest) if len(self._unknown) < _MOST_SUGGESTIONS else ""
        advice = advice or "if its layer has `include` rules, see `--phase` and `--stage`"
        message = f"layer `{layer.name}` reads `{name}`, which no earlier layer writes"
        failure = error("unknown-blob", message, layer.span("bottom", index), help=advice)
        return self._unknown.setdefault(name, failure)

    def _duplicate(self, layer: Message, index: int) -> NetcError:
        return error(
            "duplicate-top",
            f"blob `{layer.top[index]}` is the top of two layers",
            layer.span("top", index),
            related=[self._writers[layer.top[index]]],
            help="a top may reuse a name only in place, as the bottom at the same position",
        )

    def _still_needed(self, layer: Message, index: int, blob: Blob) -> NetcError:
        return error(
            "in-place",
            f"layer `{layer.name}` overwrites `{blob.name}`, which is also read elsewhere",
            layer.span("top", index),
            related=[self._readers[blob]] if blob in self._readers else [],
            help="Caffe refuses that too; give this top a new name",
        )


def _label(layer: Message, field: str, index: int, text: str) -> Label:
    span = layer.span(field, index)
    assert span is not None
    return Label(span, text)


def shares_storage(layer: Message) -> bool:
    """Whether Caffe makes the tops views of the one bottom."""
    if len(layer.bottom) != 1:
        return False
    if layer.type == "Permute":
        return bool(layer.permute_param.order == list(range(len(layer.permute_param.order))))
    return layer.type in ("Split", "Flatten", "Reshape", "Concat") or (
        layer.type == "Slice" and len(layer.top) == 1
    )
