"""Caffe's Backward: which gradients it computes, where they start, and where they stop."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from netc import extras
from netc.frontends.model import Model
from netc.ir import Array, Graph, Node, Op, Origin, Value, ops

# How many leading operands of these ops take a gradient. The rest are labels.
_PREDICTIONS: dict[type[Op], int] = {
    ops.NormalizedLoss: 1,
    ops.MultinomialLogisticLoss: 1,
    ops.HingeLoss: 1,
    ops.ContrastiveLoss: 2,
    ops.LSTMUnit: 2,
    ops.ArgMax: 0,
}


class Gradients(dict[Value, Array]):
    """The gradient of the net's loss for each blob and parameter that Backward reaches."""

    def __init__(self, model: Model, arrays: Mapping[Value, Array]) -> None:
        extras.require("`--backward`", "torch")
        from netc.dump.pullback import Pullback

        graph, pullback = model.graph, Pullback(arrays)
        self._shares: dict[tuple[Value, Origin], list[Array]] = {}
        for value, array in arrays.items():
            if value.blob in graph.loss_weights:
                self[value] = np.full(array.shape, graph.loss_weights[value.blob], np.float32)
        needed = _needed(model)
        for node in reversed(graph.operations):
            wanted = [i for i in _open_operands(node, graph) if node.inputs[i] in needed]
            if wanted and any(value in self for value in node.outputs):
                shares = pullback(node, wanted, [self.get(value) for value in node.outputs])
                for position, share in reversed(shares.items()):
                    self._add(node.inputs[position], node.origin, share)

    def shares(self, value: Value, reader: Origin) -> list[Array]:
        """What each use of `value` within one layer adds to its gradient, in the order of use."""
        return self._shares.get((value, reader), [])[::-1]

    def _add(self, value: Value, reader: Origin, share: Array) -> None:
        self[value] = self[value] + share if value in self else share
        if value.blob:
            self._shares.setdefault((value, reader), []).append(share)


def _needed(model: Model) -> set[Value]:
    """What depends on a parameter that learns, or with `force_backward` on anything."""
    graph = model.graph
    asked = {
        blob
        for layer in model.layers
        if layer.message is not None
        for blob, flows in zip(layer.bottoms, layer.message.propagate_down, strict=False)
        if flows
    }
    needed: set[Value] = set()
    for node in graph.nodes:
        if isinstance(op := node.op, ops.Parameter):
            is_statistic = op.role in (ops.Role.MEAN, ops.Role.VARIANCE)
            needs = not is_statistic and (graph.force_backward or op.lr_mult != 0)
        else:
            needs = not needed.isdisjoint(node.inputs)
        for value in node.outputs:
            is_forced = value.blob in asked or (graph.force_backward and value.blob is not None)
            if (needs or is_forced) and value.dtype.is_float:
                needed.add(value)
    return needed


def _open_operands(node: Node[Any], graph: Graph) -> list[int]:
    """The positions of the operands that a gradient can pass to."""
    positions = list(range(len(node.inputs)))
    if isinstance(node.op, ops.StopGradient):  # `force_backward` overrides `propagate_down`
        return positions * graph.force_backward
    if isinstance(node.op, ops.Recurrent):
        given = node.op.unpack(tuple(positions))
        return [i for i in positions if i not in (given.cont, *given.states)]
    counts = (count for kind, count in _PREDICTIONS.items() if isinstance(node.op, kind))
    return positions[: next(counts, None)]
