"""Finds the values whose rounding noise a later op magnifies.

Noise of a millionth of a tensor's largest values is harmless to most networks. But black bars and
flat areas give exact zeros and exact ties, and there a division or a comparison turns it into
another answer. Each op declares its own `sensitivity`, and this carries it back through the graph.
"""

from __future__ import annotations

from collections import defaultdict

from netc.ir import ops
from netc.ir.graph import Graph, Node, Origin, Value
from netc.ir.interpreter import expansion
from netc.ir.op import Op, Sensitivity


def of_operands(node: Node[Op]) -> tuple[Sensitivity, ...]:
    """The node's own sensitivity to noise in each operand: as declared, or that of its parts."""
    op, declared = node.op, node.op.sensitivity
    if declared is None and type(op).decompose is not Op.decompose:
        parts = expansion(op, [x.type for x in node.inputs])
        found = by_value(parts)
        return tuple(found[x] for x in parts.inputs.values())
    return (*(declared or ()), *[Sensitivity.NONE] * len(node.inputs))[: len(node.inputs)]


def by_value(graph: Graph) -> dict[Value, Sensitivity]:
    """For each value, the greatest sensitivity of the ops that its noise reaches."""
    found: dict[Value, Sensitivity] = defaultdict(lambda: Sensitivity.NONE)
    batches = {x.shape[:1] for x in graph.inputs.values()}
    for node in reversed(graph.operations):
        later = max(found[y] for y in node.outputs)
        if isinstance(node.op, ops.Linear) and node.output.shape[:-1] in batches:
            later = Sensitivity.NONE  # a sum over the whole image has the large values in it too
        for x, own in zip(node.inputs, of_operands(node), strict=True):
            found[x] = max(found[x], own, later)
    return found


def by_layer(graph: Graph) -> dict[Origin, Sensitivity]:
    """`by_value` for the results of each source layer, which passes keep track of."""
    found: dict[Origin, Sensitivity] = defaultdict(lambda: Sensitivity.NONE)
    varying = set(graph.inputs.values())  # the others, such as a BatchNorm's variance, are exact
    for node in graph.operations:
        if not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)
    for value, sensitivity in by_value(graph).items():
        for origin in value.node.origins if value in varying else ():
            found[origin] = max(found[origin], sensitivity)
    return found
