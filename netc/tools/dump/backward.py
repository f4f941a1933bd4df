"""Caffe's Backward: which gradients it computes, where they start, and where they stop."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import compress

import numpy as np

from netc.frontends.model import Model, SourceLayer
from netc.ir import Array, Blob, Node, Op, Origin, Value, ops
from netc.support import extras
from netc.targets.torch.modules import is_statistic

# How many leading operands of these ops take a gradient. The rest are labels.
_PREDICTIONS: dict[type[Op], int] = {
    ops.NormalizedLoss: 1,
    ops.MultinomialLogisticLoss: 1,
    ops.HingeLoss: 1,
    ops.ContrastiveLoss: 2,
    ops.LSTMUnit: 2,
    ops.ArgMax: 0,
}
_PROPAGATE_REGARDLESS = ("BatchNorm", "LSTM", "RNN")


class Gradients(dict[Value, Array]):
    """The gradient of the net's loss for each blob and parameter that Backward reaches."""

    def __init__(self, model: Model, arrays: Mapping[Value, Array]) -> None:
        extras.require("`--backward`", "torch")
        from netc.tools.dump.pullback import Pullback

        graph, pullback = model.graph, Pullback(arrays)
        self._needed, self._insisted = _needed(model), set(_insisted(model))
        self._shares: dict[tuple[Value, Origin], list[Array]] = {}
        for value, array in arrays.items():
            if value.blob in graph.loss_weights:
                self[value] = np.full(array.shape, graph.loss_weights[value.blob], np.float32)
        for node in reversed(graph.operations):
            seeds, wanted = self._seeds(node), self._wanted(node)
            if wanted and seeds:
                for position, share in reversed(pullback(node, wanted, seeds).items()):
                    self._add(node.inputs[position], node.origin, share)

    def shares(self, value: Value, reader: Origin) -> list[Array]:
        """What each use of `value` within one layer adds to its gradient, in the order of use."""
        return self._shares.get((value, reader), [])[::-1]

    def _seeds(self, node: Node[Op]) -> dict[int, Array]:
        # Nothing flows back from the final states of a recurrent layer.
        results = node.outputs[:1] if isinstance(node.op, ops.Recurrent) else node.outputs
        return {i: self[value] for i, value in enumerate(results) if value in self}

    def _wanted(self, node: Node[Op]) -> list[int]:
        operands = ((i, node.inputs[i]) for i in open_operands(node))
        return [
            i for i, x in operands if x in self._needed or (x.blob, node.origin) in self._insisted
        ]

    def _add(self, value: Value, reader: Origin, share: Array) -> None:
        if value.blob:
            self._shares.setdefault((value, reader), []).append(share)
        # What a layer only insists on stops at the Split in front of it.
        if value in self._needed or all(user.origin == reader for user in value.users):
            self[value] = self[value] + share if value in self else share


def _needed(model: Model) -> set[Value]:
    """What comes after a layer that learns, or with `force_backward` anything but statistics."""
    graph, blobs = model.graph, set[Blob]()
    for layer in model.layers:
        if graph.force_backward or _learns(layer) or not blobs.isdisjoint(layer.bottoms):
            blobs.update(layer.tops)
    needed: set[Value] = set()
    for node in graph.nodes:
        if isinstance(op := node.op, ops.Parameter):
            needs = not is_statistic(node.output) and (graph.force_backward or op.lr_mult != 0)
        else:
            needs = not needed.isdisjoint(node.inputs)
        needed.update(v for v in node.outputs if v.dtype.is_float and (needs or v.blob in blobs))
    return needed


def _learns(layer: SourceLayer) -> bool:
    if layer.message is not None and layer.origin.type == "BatchNorm":
        return len(layer.message.param) < 3  # Caffe freezes the others only after it has asked
    held = (value.node.op for value in layer.parameters.values())
    return any(op.lr_mult for op in held if isinstance(op, ops.Parameter))


def _insisted(model: Model) -> Iterator[tuple[Blob, Origin]]:
    """The bottoms that get a gradient from a layer although nothing before them learns."""
    for layer in model.layers:
        if layer.message is not None:
            ignores_need = layer.origin.type in _PROPAGATE_REGARDLESS and _learns(layer)
            flags = layer.message.propagate_down or [ignores_need] * len(layer.bottoms)
            yield from ((blob, layer.origin) for blob in compress(layer.bottoms, flags))


def open_operands(node: Node[Op]) -> list[int]:
    """The positions of the operands that a gradient can pass to."""
    positions = list(range(len(node.inputs)))
    if isinstance(node.op, ops.StopGradient):  # `force_backward` overrides `propagate_down`
        return positions * node.graph.force_backward
    if isinstance(node.op, ops.Recurrent):
        given = node.op.unpack(tuple(positions))
        return [i for i in positions if i not in (given.cont, *given.states)]
    counts = (count for kind, count in _PREDICTIONS.items() if isinstance(node.op, kind))
    return positions[: next(counts, None)]
