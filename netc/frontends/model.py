"""What every front end gives."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from netc.formats.proto import Message
from netc.ir import Array, Blob, Graph, Op, Origin, Shape, Value
from netc.ir.dims import symbol
from netc.support.diagnostics import error, suggest


class SourceLayer(NamedTuple):
    """A layer as the model has it. `parameters` are by blob index; sharers hold the same value."""

    origin: Origin
    bottoms: tuple[Blob, ...]
    tops: tuple[Blob, ...]
    parameters: Mapping[int, Value]
    supported: bool = True
    message: Message | None = None  # a Caffe layer's LayerParameter, upgraded
    aliases: tuple[Blob, ...] = ()  # new versions of other blobs, whose memory it overwrites

    @property
    def reads(self) -> tuple[Blob, ...]:
        """Its bottoms, and the versions that its aliases replace."""
        return *self.bottoms, *(Blob(name, version - 1) for name, version in self.aliases)


@dataclass
class Model:
    """The unoptimised graph, in which every version of every blob is a value of its own."""

    graph: Graph
    layers: list[SourceLayer]
    weights: Path | None  # where the trained values came from
    files: list[Path] = field(default_factory=list)  # all that was read
    # Where its weights are, or would be looked for, if a target's companion can have that name.
    reserved: list[Path] = field(default_factory=list)
    set_by_user: set[Op] = field(default_factory=set)  # the parameters that `--set-blob` gave
    # After `--dynamic`: the size that each new symbol had, and which sizes stayed, with the reason.
    declared_sizes: dict[str, int] = field(default_factory=dict)
    kept_fixed: list[str] = field(default_factory=list)
    # For each of Darknet's heads, the score and the overlap at which OpenCV zeroes a class's score.
    # An overlap of 0 means no suppression.
    region_thresholds: dict[str, tuple[float, float]] = field(default_factory=dict)

    def stored_blobs(self, layer: SourceLayer) -> list[Array]:
        """A layer's blobs as its file stores them, in the order of `--set-blob`'s indices."""
        return [value.array for _, value in sorted(layer.parameters.items())]


def requested_shape(dims: Sequence[int | str]) -> Shape:
    """The shape that an entry of `Reading.input_shapes` stands for."""
    return tuple(symbol(dim) if isinstance(dim, str) else int(dim) for dim in dims)


def requested_input(name: str, shapes: Mapping[str, Sequence[int | str]]) -> Shape | None:
    """The shape that `--input-shape` gives a net's only input, if it does."""
    for given in shapes:
        if given != name:
            message = f"`--input-shape` names `{given}`, which is no input of the net"
            raise error("unknown-blob", message, help=f"the input is `{name}`")
    return requested_shape(shapes[name]) if shapes else None


def check_outputs(names: Sequence[str], known: Collection[str]) -> None:
    """Raises if `--outputs` names a blob that the net lacks."""
    for name in names:
        if name not in known:
            message = f"`--outputs` names `{name}`, which is no blob of the net"
            advice = suggest(name, known) or "`netc info` lists them"
            raise error("unknown-blob", message, help=advice)
