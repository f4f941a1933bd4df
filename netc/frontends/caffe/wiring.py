"""Turns Caffe's named, mutable blobs into versions, each written once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from netc.diagnostics import Label, NetcError, error, suggest
from netc.ir import Blob
from netc.proto import Message

_MOST_SUGGESTIONS = 20  # each one compares against every blob


class Step(NamedTuple):
    """`aliases` are new versions of other blobs that share the storage this layer overwrites."""

    layer: Message
    bottoms: tuple[Blob, ...]
    tops: tuple[Blob, ...]
    aliases: tuple[Blob, ...]
    faults: list[NetcError]  # they count only if the layer is needed


class Wiring:
    def __init__(self, layers: Sequence[Message], wanted: Iterable[str] = ()) -> None:
        self.latest: dict[str, Blob] = {}
        self._readers: dict[Blob, Label] = {}
        self._writers: dict[str, Label] = {}
        self._storage: dict[str, list[str]] = {}
        self._last_read = {name: i for i, layer in enumerate(layers) for name in layer.bottom}
        self._last_read.update(dict.fromkeys(wanted, len(layers)))
        self._all_tops = {name for layer in layers for name in layer.top}
        self._unknown = 0
        self.steps = [self._connect(i, layer) for i, layer in enumerate(layers)]

    @property
    def unread(self) -> list[str]:
        """The net's outputs, in Caffe's order."""
        return sorted(
            (name for name in self.latest if name in self._writers and not self._is_read(name)),
            key=str.encode,
        )

    def needed_for(self, outputs: Iterable[Blob]) -> tuple[list[Step], set[Blob]]:
        """The steps that these blobs depend on, and the blobs that pass between them."""
        blobs, steps = set(outputs), []
        for step in reversed(self.steps):
            if not blobs.isdisjoint((*step.tops, *step.aliases)):
                steps.append(step)
                blobs.update(
                    step.bottoms, (Blob(name, version - 1) for name, version in step.aliases)
                )
        return steps[::-1], blobs

    def _is_read(self, name: str) -> bool:
        return self.latest[name] in self._readers

    def _connect(self, position: int, layer: Message) -> Step:
        faults: list[NetcError] = []
        bottoms = tuple(self.latest.get(name, Blob(name, -1)) for name in layer.bottom)
        for i, blob in enumerate(bottoms):
            if blob.version < 0:
                faults.append(self._unknown_bottom(layer, i))
            elif layer.top[i : i + 1] == [blob.name] and (
                blob in self._readers or bottoms.count(blob) > 1
            ):
                faults.append(self._still_needed(layer, i, blob))
        for i, blob in enumerate(bottoms):
            self._readers.setdefault(blob, _label(layer, "bottom", i, "read here"))

        tops, aliases = [], []
        for i, name in enumerate(layer.top):
            if layer.bottom[i : i + 1] == [name]:
                aliases += self._overwrite(name, position)
            elif name in self.latest:
                message = f"blob `{name}` is the top of two layers"
                advice = "a top may reuse a name only in place, as the bottom at the same position"
                faults.append(
                    error(
                        "duplicate-top",
                        message,
                        layer.span("top", i),
                        related=[self._writers[name]],
                        help=advice,
                    )
                )
            elif _shares_storage(layer):
                self._storage[name] = self._storage.setdefault(layer.bottom[0], [layer.bottom[0]])
                self._storage[name].append(name)
            self._writers[name] = _label(layer, "top", i, "first written here")
            tops.append(self._advance(name))
        return Step(layer, bottoms, tuple(tops), tuple(aliases), faults)

    def _advance(self, name: str) -> Blob:
        self.latest[name] = Blob(name, self.latest[name].version + 1 if name in self.latest else 0)
        return self.latest[name]

    def _overwrite(self, name: str, position: int) -> list[Blob]:
        sharers = self._storage.get(name, [])
        sharers[:] = [
            n
            for n in sharers
            if n == name or (n in self.latest and self._last_read.get(n, position + 1) > position)
        ]
        aliases = []
        for other in sharers:
            if other != name:
                reader = self._readers.get(self.latest[other])
                aliases.append(self._advance(other))
                if reader:
                    self._readers[aliases[-1]] = reader
        return aliases

    def _unknown_bottom(self, layer: Message, index: int) -> NetcError:
        name = layer.bottom[index]
        self._unknown += 1
        if name in self._all_tops:
            advice = "a later layer writes it, but Caffe runs the layers in the order of the file"
        else:
            advice = suggest(name, self.latest) if self._unknown <= _MOST_SUGGESTIONS else ""
        advice = (
            advice or "if its layer has `include` or `exclude` rules, see `--phase` and `--stage`"
        )
        message = f"layer `{layer.name}` reads `{name}`, which no earlier layer writes"
        return error("unknown-blob", message, layer.span("bottom", index), help=advice)

    def _still_needed(self, layer: Message, index: int, blob: Blob) -> NetcError:
        return error(
            "in-place",
            f"layer `{layer.name}` overwrites `{blob.name}`, which is also read elsewhere; Caffe refuses that",
            layer.span("top", index),
            related=[self._readers[blob]] if blob in self._readers else [],
            help="give this top a new name",
        )


def _label(layer: Message, field: str, index: int, text: str) -> Label:
    span = layer.span(field, index)
    assert span is not None
    return Label(span, text)


def _shares_storage(layer: Message) -> bool:
    """Whether Caffe makes the tops views of the one bottom."""
    if len(layer.bottom) != 1:
        return False
    if layer.type == "Permute":
        return bool(layer.permute_param.order == list(range(len(layer.permute_param.order))))
    return layer.type in ("Split", "Flatten", "Reshape", "Concat") or (
        layer.type == "Slice" and len(layer.top) == 1
    )
