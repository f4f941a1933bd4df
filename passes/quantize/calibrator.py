"""Calibrates a graph on samples, and leaves layers in float until its error is small enough."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import Protocol

import numpy as np

from netc.ir import Array, Graph, Node, Op, Value, interpreter
from netc.ir.ops.quantization import largest_sum
from netc.passes.context import Destination
from netc.passes.quantize import equalization, filters, grids
from netc.passes.quantize.calibration import Calibration, Findings, network_hash, weights_hash
from netc.passes.quantize.channels import Channels
from netc.passes.quantize.conversion import Conversion
from netc.passes.quantize.errors import Errors
from netc.passes.quantize.placement import Placement, can_be_integer
from netc.passes.quantize.statistics import Statistics
from netc.support.diagnostics import Report

_ELEMENT_COST = 32  # multiply-adds that take as long as reading or writing one element
_RANKING_COST = 2e11  # multiply-adds to spend on ranking the layers, if one sample takes fewer
_RANKING_RUNS = 8


class Samples(Protocol):
    def __len__(self) -> int: ...

    def runs(self, task: str) -> Iterator[tuple[str, Mapping[str, Array]]]:
        """The inputs of each run, with a name for messages. It shows the progress of `task`."""


class Calibrator:
    """Rounds each layer that the target wants in integers, against the samples."""

    def __init__(self, graph: Graph, target: Destination, samples: Samples, report: Report) -> None:
        self._graph, self._target, self._samples, self._report = graph, target, samples, report
        channels = self._channels = Channels(graph)
        possible = (node for node in graph.nodes if can_be_integer(node, channels))
        layers = list(filter(target.prefers_integers, possible))
        placement = self._place(layers)
        statistics = Statistics(placement)
        for name, inputs in samples.runs("calibrating"):
            statistics.add(name, inputs)
        low, high = grids.ranges(placement, statistics)
        if target.scales_channels:
            self._grids = grids.by_channel(low, high)
        else:
            self._grids = equalization.by_tensor(placement, low, high)
        self._corrections, self._filters = {}, {}
        for done, layer in enumerate(layers):
            report.progress("rounding the weights", done, len(layers))
            scales = self._grids.unequalized.scales[channels[layer.inputs[0]]]
            found = filters.fit(layer, scales, statistics.moments.pop(layer), target.max_weight)
            self._corrections[layer] = found
            self._filters[layer] = filters.Filters.of(layer, scales, found, target.max_weight)

    def within(self, max_error: float, held_out: Samples) -> Calibration:
        """The calibration whose float layers cost the least time and keep this error."""
        fitting = [
            layer
            for layer, rounded in self._filters.items()
            if largest_sum(rounded.weights) <= filters.LARGEST_SUM
        ]
        layers, ranking = fitting, None
        errors = self._measure(layers, held_out)
        while layers and (errors.over(max_error) > 1).any():
            ranking = ranking or self._rank(layers)
            layers = _fewer(layers, *ranking, errors.over(max_error))
            errors = self._measure(layers, held_out)
        error, output = errors.worst
        left = [layer.origin.layer for layer in fitting if layer not in layers]
        places = {node: place for place, node in enumerate(self._graph.operations)}
        return Calibration(
            weights_hash(self._graph.source),
            network_hash(self._graph, self._target),
            Findings(
                len(self._samples), len(held_out), max_error, error, output, errors.decisions, left
            ),
            self._grids,
            {places[layer]: self._corrections[layer] for layer in layers},
        )

    def _place(self, layers: Collection[Node[Op]]) -> Placement:
        return Placement(self._graph, self._channels, layers, not self._target.scales_channels)

    def _measure(self, layers: Collection[Node[Op]], held_out: Samples) -> Errors:
        conversion = Conversion(Graph(), self._place(layers), self._grids, self._filters)
        errors = Errors(self._graph)
        for _, inputs in held_out.runs("measuring the error"):
            errors.add(conversion, inputs)
        return errors

    def _rank(
        self, layers: Sequence[Node[Op]]
    ) -> tuple[dict[Node[Op], Array], dict[Node[Op], float]]:
        """For each layer, the squared errors when it alone is in integers, and its time."""
        alone = {layer: Errors(self._graph) for layer in layers}
        times, spent, plain = {}, 0.0, self._grids.unequalized
        for _, inputs in islice(self._samples.runs("ranking the layers"), _RANKING_RUNS):
            expected = dict(interpreter.trace(self._graph, inputs))
            for done, layer in enumerate(layers):
                self._report.progress("ranking the layers", done, len(layers))
                conversion = Conversion(Graph(), self._place([layer]), plain, self._filters)
                alone[layer].add_from(conversion, expected)
                times[layer] = _time(layer, expected)
            if (spent := spent + len(layers) * sum(times.values())) > _RANKING_COST:
                break
        return {layer: errors.relative**2 for layer, errors in alone.items()}, times


def _fewer(
    layers: Sequence[Node[Op]],
    noise: Mapping[Node[Op], Array],
    times: Mapping[Node[Op], float],
    excess: Array,
) -> list[Node[Op]]:
    """Drops the layers with the most error for their time, until the rest should keep the limit.

    `excess` is each error over the limit. The layers' squared errors are taken to add up to it.
    """
    shares = np.array([noise[layer] for layer in layers]) + 1e-30
    shares *= excess**2 / shares.sum(0)
    kept = dict(zip(layers, shares, strict=True))
    while kept and (over := np.maximum(sum(kept.values()) - 1, 0)).any():
        del kept[max(kept, key=lambda layer: np.minimum(kept[layer], over).sum() / times[layer])]
    return list(kept)[: len(layers) - 1]


def _time(layer: Node[Op], arrays: Mapping[Value, Array]) -> float:
    """In multiply-adds. A float layer takes about the same multiple of it, whichever it is."""
    x, weight, y = (arrays[value] for value in (*layer.inputs[:2], layer.output))
    return float(y.size * weight[0].size + _ELEMENT_COST * (x.size + y.size + weight.size / 4))
