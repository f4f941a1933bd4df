"""The weights file beside a generated module, and what both say where fillers stand in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from netc.formats import safetensors
from netc.ir import Array, Graph
from netc.support.files import Chunk

_UNTRAINED = "# Untrained: netc drew some or all of the weights from the model's fillers.\n"


def notice(graph: Graph) -> str:
    """The comment that marks an untrained model's source, or nothing."""
    return _UNTRAINED if graph.is_untrained else ""


def chunks(graph: Graph, tensors: Mapping[str, Array], **metadata: str) -> Iterator[Chunk]:
    if graph.is_untrained:
        metadata["untrained"] = "true"
    return safetensors.chunks(tensors, metadata)
