"""What every front end gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from netc.formats.proto import Message
from netc.ir import Blob, Graph, Op, Origin, Shape, Value
from netc.ir.dims import symbol


class SourceLayer(NamedTuple):
    """A layer as the model has it. `parameters` are by blob index; sharers hold the same value."""

    origin: Origin
    bottoms: tuple[Blob, ...]
    tops: tuple[Blob, ...]
    parameters: Mapping[int, Value]
    supported: bool = True
    message: Message | None = None  # a Caffe layer's LayerParameter, upgraded


@dataclass
class Model:
    """The unoptimised graph, in which every version of every blob is a value of its own."""

    graph: Graph
    layers: list[SourceLayer]
    weights: Path | None  # where the trained values came from
    files: list[Path] = field(default_factory=list)  # all that was read
    set_by_user: set[Op] = field(default_factory=set)  # the parameters that `--set-blob` gave
    # After `--dynamic`: the size that each new symbol had, and which sizes stayed, with the reason.
    declared_sizes: dict[str, int] = field(default_factory=dict)
    kept_fixed: list[str] = field(default_factory=list)


def requested_shape(dims: Sequence[int | str]) -> Shape:
    """The shape that an entry of `Reading.input_shapes` stands for."""
    return tuple(symbol(dim) if isinstance(dim, str) else int(dim) for dim in dims)
