"""The one way in which the versions of a blob are named."""

from __future__ import annotations

from netc.ir.graph import Graph, Value
from netc.support.names import Namer


def blob_names(graph: Graph, fresh: Namer) -> dict[Value, str]:
    """Names each version of each blob. The last gets the plain name, as Caffe's users expect."""
    names = {value: name for name, value in reversed(graph.outputs.items())}
    for node in reversed(graph.operations):
        for value in node.outputs:
            if value.blob and value not in names:
                names[value] = fresh(value.blob.name)
    return names
