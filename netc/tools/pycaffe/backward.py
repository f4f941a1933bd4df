"""Caffe's Backward, layer by layer: which layers take part, and what each does to the diffs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from netc.frontends.model import SourceLayer
from netc.ir import Array, Node, Op, Origin, Value, ops
from netc.support import extras
from netc.support.diagnostics import error
from netc.tools.pycaffe.blob import Blob
from netc.tools.pycaffe.layers import WiredLayer
from netc.tools.pycaffe.layout import Layout
from netc.tools.pycaffe.stages import CompiledStage
from netc.tools.standin.lowered import Run


class _Needs(NamedTuple):
    """Which of a layer's bottoms, and which of its parameters, get a gradient."""

    bottoms: list[bool]
    parameters: list[bool]


def run_backward(layout: Layout, stages: Iterable[object], first: int, last: int) -> None:
    """Runs back from layer `last` to `first`, each on the values of its latest run in `stages`."""
    ran: dict[int | None, tuple[Run, SourceLayer]] = {}
    latest = [(*x.latest, x.layers) for x in stages if isinstance(x, CompiledStage) and x.latest]
    for _, run, layers in sorted(latest, key=lambda each: each[0]):
        pairs = zip(layers, run.lowered.model.layers, strict=True)
        ran.update((wired.position, (run, source)) for wired, source in pairs)
    tape_of = cache(_Tape)
    for wired, needs in reversed(
        [*zip(layout.layers, _needs(layout), strict=True)][first : last + 1]
    ):
        if needs is None or wired.message.type == "Input":
            continue
        if wired.runs_in_python:
            wired.layer.backward(wired.tops, needs.bottoms, wired.bottoms)
        elif wired.position is None:
            wired.bottoms[0].diff[...] = sum(top.diff for top in wired.tops)
        elif wired.position in ran:
            run, source = ran[wired.position]
            tape_of(run).backward(wired, source, needs)
        else:
            message = f"`backward` reaches layer `{wired.message.name}`, which has not run"
            raise error("missing-input", message, help="call `forward` first")


def _needs(layout: Layout) -> list[_Needs | None]:
    """Returns None for each layer that Backward skips."""
    layers = layout.layers
    if layout.forces_backward:
        return [_Needs([True] * len(x.bottoms), [True] * len(x.layer.blobs)) for x in layers]
    found: list[_Needs | None] = []
    learned: set[Blob] = set()  # the blobs that come after something that learns
    for each in layers:
        specs, below = each.message.param, [blob in learned for blob in each.bottoms]
        learns = [i >= len(specs) or specs[i].lr_mult != 0 for i in range(len(each.layer.blobs))]
        is_active = any(below) or any(learns)
        learned.update(each.tops if is_active else ())
        found.append(_Needs(each.message.propagate_down or below, learns) if is_active else None)
    under_loss: set[Blob] = set()
    for index, each in reversed([*enumerate(layers)]):
        if (needs := found[index]) and (
            _is_loss(each, layout) or not under_loss.isdisjoint(each.tops)
        ):
            under_loss.update(x for x, flows in zip(each.bottoms, needs[0], strict=True) if flows)
        else:
            found[index] = None
    return found


def _is_loss(wired: WiredLayer, layout: Layout) -> bool:
    tops = wired.message.top
    return any(top in layout.loss_weights for top in tops) if tops else "Loss" in wired.message.type


class _Tape:
    """The values of one run, through which gradients are taken."""

    def __init__(self, run: Run) -> None:
        extras.require("`backward`", "torch")
        from netc.tools.dump.pullback import Pullback

        self._graph, self._values = run.lowered.model.graph, run.lowered.values
        self._arrays = dict(run.arrays())
        self._pullback = Pullback(self._arrays)
        self._nodes: dict[Origin, list[Node[Op]]] = {}
        for node in self._graph.operations:
            self._nodes.setdefault(node.origin, []).append(node)

    def backward(self, wired: WiredLayer, source: SourceLayer, needs: _Needs) -> None:
        """Overwrites the diffs of a layer's bottoms, and adds to those of its parameters."""
        values, nodes = self._values, self._nodes.get(source.origin, [])
        bottoms = zip(source.bottoms, wired.bottoms, needs.bottoms, strict=True)
        bottom_blobs = [(values[version], blob) for version, blob, flows in bottoms if flows]
        parameters = {}
        for index, value in source.parameters.items():
            if not _is_statistic(value):
                blob = wired.layer.blobs[index]  # which may have been edited since the forward
                self._arrays[value] = blob.data.reshape(self._arrays[value].shape)
                if needs.parameters[index]:
                    parameters[value] = blob
        seeds = {  # a loss that names no top has only its weight
            y: np.full_like(self._arrays[y], self._graph.loss_weights[y.blob])
            for node in nodes
            for y in node.outputs
            if y.blob and y.blob in self._graph.loss_weights and not wired.tops
        }
        tops = zip(source.tops, wired.tops, strict=True)
        seeds |= {values[version]: blob.diff.copy() for version, blob in tops}
        found = self._gradients(nodes, {*parameters, *dict(bottom_blobs)}, seeds)
        for value, blob in parameters.items():
            if value in found:
                blob.diff[...] += found[value].reshape(blob.dims)
        for value, blob in bottom_blobs:
            blob.diff[...] = found.pop(value, 0)

    def _gradients(
        self, nodes: Sequence[Node[Op]], wanted: set[Value], seeds: Mapping[Value, Array]
    ) -> dict[Value, Array]:
        from netc.tools.dump.backward import open_operands

        for node in nodes:
            if not wanted.isdisjoint(node.inputs):
                wanted.update(y for y in node.outputs if y.dtype.is_float)
        found = dict(seeds)
        for node in reversed(nodes):
            given = {i: found[y] for i, y in enumerate(node.outputs) if y in found}
            operands = [i for i in open_operands(node) if node.inputs[i] in wanted]
            shares = self._pullback(node, operands, given) if given and operands else {}
            for i, share in shares.items():
                found[node.inputs[i]] = found.get(node.inputs[i], 0) + share
        return found


def _is_statistic(value: Value) -> bool:
    node = value.produced_by(ops.Parameter)
    return node is not None and node.op.role in (ops.Role.MEAN, ops.Role.VARIANCE)
