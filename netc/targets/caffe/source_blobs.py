"""Keeps the caffemodel loadable by the source's own prototxt.

A fork's layer, such as `BN`, is written as several of BVLC's, whose blobs the fork cannot load. The
caffemodel then also holds the layer as the fork saves it. Each prototxt skips the other's layers.
"""

from __future__ import annotations

import numpy as np

from netc.ir import Array, Graph, ops
from netc.targets.caffe.builder import Layer
from netc.targets.caffe.naming import heirs_of


def displaced_blobs(graph: Graph, layers: list[Layer]) -> dict[str, list[Array]]:
    """The blobs of each source layer that no written layer holds in the same form, by its name.

    A layer whose parameters were folded away is left out: its neighbours' weights have changed.
    """
    parameters = {(node.op.layer, node.op.index): node.op for node in graph.find(ops.Parameter)}
    heirs, displaced = heirs_of(layers), {}
    for origin, slots in graph.source.blob_slots.items():
        heir = heirs.get(origin)
        if heir and (heir.message.type, len(heir.blobs)) == (origin.type, len(slots)):
            continue
        if all(slot.parameter in parameters for slot in slots if slot.parameter):
            blobs = [
                parameters[key].array.reshape(values.shape) if key else values
                for values, key in slots
            ]
            held = heir.blobs if heir else []
            if len(held) != len(blobs) or not all(map(np.array_equal, held, blobs)):
                displaced[origin.layer] = blobs
    return displaced
