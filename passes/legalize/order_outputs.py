"""Puts the last layer's output first, for a runtime that gives the first when none is named.

A bare `net.forward()` gives the last layer in OpenCV 4 and the first output in OpenCV 5.
"""

from __future__ import annotations

from netc.ir import Graph, ops
from netc.passes.context import Context


def run(graph: Graph, context: Context) -> bool:
    outputs = graph.find(ops.Output)
    layer_order = {node.origin: place for place, node in enumerate(graph.operations)}
    value_order = {y: place for place, y in enumerate(y for n in graph.nodes for y in n.outputs)}
    # Of a layer's several tops, OpenCV 4 gives the first.
    leader = min(
        outputs,
        key=lambda node: (-layer_order.get(node.origin, -1), value_order[node.inputs[0]]),
    )
    if leader is outputs[0]:
        return False
    others = [node for node in outputs if node is not leader]
    graph.nodes = [*(node for node in graph.nodes if node not in outputs), leader, *others]
    return True
