"""Moves a 1x1 convolution's stride up into earlier layers, so skipped pixels are never computed.

Caffe's ResNets enter each stage through such convolutions, which read a quarter of their input.
"""

from __future__ import annotations

from dataclasses import replace
from operator import mul

from netc.ir import Graph, Ints, Node, Op, Value, ops
from netc.passes.context import Context
from netc.passes.rewriter import rebuild

_PER_ELEMENT = (ops.Activation, ops.Add, ops.Mul, ops.Max, ops.WeightedSum)
_PER_CHANNEL = (ops.PReLU, ops.Scale, ops.Bias, ops.BatchNorm)


def run(graph: Graph, context: Context) -> bool:
    steps = _steps(graph)
    thinned: dict[Value, Value] = {}

    def thin(node: Node[Op]) -> tuple[Value, ...] | None:
        starts = isinstance(node.op, ops.Conv) and node.output in steps
        if not starts and not any(value in thinned for value in node.inputs):
            return None
        new = _successor(node, steps.get(node.output), thinned)
        if node.output not in steps:
            return (new,)
        thinned[node.output] = new
        return ()

    return rebuild(graph, thin)


def _steps(graph: Graph) -> dict[Value, Ints]:
    """The values that are read only at every so many positions, and could be made only there."""
    steps: dict[Value, Ints] = {}
    for node in reversed(graph.nodes):
        if isinstance(node.op, ops.Conv) or _keeps_positions(node):
            wanted = {_step_of(user, node.output, steps) for user in node.output.users}
            if len(wanted) == 1 and (step := wanted.pop()) and max(step) > 1:
                steps[node.output] = step
    return steps


def _keeps_positions(node: Node[Op]) -> bool:
    if isinstance(node.op, _PER_CHANNEL):
        are_vectors = all(value.rank <= 1 for value in node.inputs[1:])
        return are_vectors and getattr(node.op, "axis", 1) == 1
    return isinstance(node.op, _PER_ELEMENT) and len({x.shape for x in node.inputs}) == 1


def _step_of(user: Node[Op], value: Value, steps: dict[Value, Ints]) -> Ints | None:
    if not isinstance(user.op, ops.Conv):
        return steps.get(user.output) if _keeps_positions(user) else None
    if value in user.inputs[1:] or not user.op.is_pointwise(user.inputs[1]):
        return None
    return _times(user.op.stride, steps.get(user.output))


def _successor(node: Node[Op], step: Ints | None, thinned: dict[Value, Value]) -> Value:
    if isinstance(node.op, ops.Conv):
        x, *parameters = node.inputs
        stride = (1,) * (x.rank - 2) if x in thinned else _times(node.op.stride, step)
        return replace(node.op, stride=stride)(thinned.get(x, x), *parameters)

    assert step, "only a strided convolution ends a thinned stretch"
    subsample = ops.MaxPool((1,) * len(step), step, ((0, 0),) * len(step))
    operands = []
    for value in node.inputs:
        if value in thinned:
            operands.append(thinned[value])
        else:
            operands.append(subsample(value) if value.rank > 1 else value)
    return node.op(*operands)


def _times(stride: Ints, step: Ints | None) -> Ints:
    return tuple(map(mul, stride, step)) if step else stride
