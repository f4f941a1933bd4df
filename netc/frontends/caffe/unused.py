"""Saved layers that the net skips, as Caffe would, although its numbers need them."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from netc.formats.caffe.weights import Weights
from netc.formats.proto import Message

NORMALISERS = ("BatchNorm", "Scale", "BN")


def skipped_normalisers(weights: Weights, names: Collection[str]) -> dict[str, list[Message]]:
    """Returns, by layer, the saved BatchNorm and Scale that follow it but that the net lacks."""
    skipped: dict[str, list[Message]] = {}
    writers: dict[str, str] = {}  # of each blob, looking through the skipped layers
    previous = ""
    for layer in weights.structure:
        writer = layer.name
        if layer.type in NORMALISERS and layer.blobs and layer.name not in names:
            # A file that a script wrote may have no wiring, and then only its order tells.
            writer = writers.get(layer.bottom[0], "") if layer.bottom else previous
            if writer in names and not _opens_a_dropped_branch(layer, weights, names):
                skipped.setdefault(writer, []).append(layer)
        writers.update(dict.fromkeys(layer.top, writer))
        previous = writer
    return skipped


def _opens_a_dropped_branch(layer: Message, weights: Weights, names: Collection[str]) -> bool:
    """Whether a saved layer starts a branch that only training needed."""
    if layer.top == layer.bottom:
        return False
    readers = [*_downstream(layer, weights)]
    goes_on = any(reader.type not in NORMALISERS for reader in readers)
    return goes_on and all(reader.name not in names for reader in readers)


def _downstream(layer: Message, weights: Weights) -> Iterator[Message]:
    blobs = set(layer.top)
    for later in weights.structure[weights.structure.index(layer) + 1 :]:
        if not blobs.isdisjoint(later.bottom):
            blobs.update(later.top)
            yield later
