"""Ranks the engines that can run each group: the cheapest first, and the too noisy ones last."""

from __future__ import annotations

import math

from netc.ir import Array, DType, Graph, Node, Op, Sensitivity, noise, ops
from netc.ir.schedule import Engine
from netc.passes.schedule import fusion
from netc.passes.schedule.buffers import width
from netc.passes.schedule.fuse_separable import halves
from netc.passes.schedule.fused import Fused
from netc.passes.schedule.kernels import kind_of
from netc.passes.schedule.layout import Layout
from netc.passes.schedule.machine import Kind
from netc.passes.schedule.sizes import typical_sizes
from netc.targets.c import engines
from netc.targets.c.machine import CPU, STEM_CHANNELS
from netc.targets.c.problem import CACHED_MODEL, Problem


class Ranking:
    """For one graph. Only the leading node of a group carries its engine, and a view has none."""

    def __init__(self, graph: Graph) -> None:
        self.steps = fusion.steps(graph)
        self._layout = Layout(list(self.steps.values()), CPU)
        self._sizes = typical_sizes(graph, batch=1)
        self._model_bytes = sum(node.output.array.nbytes for node in graph.find(ops.Stored))
        self._sensitivities = noise.by_layer(graph.source)

    def ranked(self, node: Node[Op]) -> list[Engine]:
        if node.group is None or (step := self.steps[node.group]).kind == Kind.VIEW:
            return []
        if step.kind == Kind.COLD:
            return [Engine("plain")]
        if (problem := self.problem(node)).fused.lead is not node:
            return []
        cycles = engines.offers(problem, engines.COSTS)
        if not problem.is_product:
            return sorted(cycles, key=cycles.__getitem__)
        sensitivity = max(self._sensitivities[origin] for origin in node.origins)
        if sensitivity and _has_blind_taps(node.inputs[1].array):
            sensitivity = Sensitivity.TIES  # even the smallest tile mixes in what they ignore
        cycles |= _with_bf16_dot(problem, cycles, sensitivity)
        return sorted(cycles, key=lambda x: (_is_too_noisy(x, problem, sensitivity), cycles[x]))

    def problem(self, node: Node[Op]) -> Problem:
        """Of the kernel that computes a node."""
        assert node.group is not None
        window, last = halves(self.steps[node.group])
        fused = Fused.of(window if window and node in window.nodes else last)
        return Problem(
            fused,
            self._sizes,
            is_planar=bool(fused.core) and self._layout.is_planar(fused.x),
            has_source=window is not None,
            is_cached=self._model_bytes <= CACHED_MODEL,
        )


def prefers_integers(layer: Node[Op], sensitivity: Sensitivity) -> bool:
    """Whether a float32 Conv or Linear would be faster in 8 bits, before any fusion."""
    x, kind = layer.inputs[0], kind_of(layer, CPU)
    if kind == Kind.COLD:
        return False
    is_planar = x.rank == 4 and width(x) <= STEM_CHANNELS
    sizes = typical_sizes(layer.graph, batch=1)
    p = Problem(Fused(kind, [], [layer], []), sizes, is_planar, has_source=False, is_cached=False)
    offers = engines.offers(p, engines.COSTS).items()
    cycles = min(cycles for engine, cycles in offers if not _is_too_noisy(engine, p, sensitivity))
    return engines.suits_integers(p, engines.COSTS, cycles)


def _with_bf16_dot(
    p: Problem, cycles: dict[Engine, float], sensitivity: Sensitivity
) -> dict[Engine, float]:
    """Each engine again with the settings `bf16_...`, if a kernel on that dot product is faster.

    The engine itself then runs only on a processor that lacks the instruction.
    """
    offers = engines.bf16_offers(p, engines.COSTS, allows_winograd=sensitivity != Sensitivity.TIES)
    config, dot = min(offers, key=lambda offer: offer[1], default=({}, math.inf))
    choice = tuple((f"bf16_{key}", value) for key, value in config.items())
    others = ("linear", "winograd") if p.spacing > 1 else ("linear",)  # in how their weights lie
    slower = (x for x in cycles if x.name not in others and cycles[x] > dot)
    return {x._replace(config=x.config + choice): dot + 1e-6 * cycles[x] for x in slower}


def _has_blind_taps(weight: Array) -> bool:
    """Whether some filter ignores a part of its window, as a hand-made one may."""
    seen = weight.any(axis=1).reshape(len(weight), -1)
    return bool((seen.any(axis=1) & ~seen.all(axis=1)).any())


def _is_too_noisy(engine: Engine, p: Problem, sensitivity: Sensitivity) -> bool:
    """Winograd's tile spreads the rounding errors of its largest values over all of its results.

    F(2x2, 3x3) does not: each result is computed from its own window alone, and a flat window from
    one product. So zeros stay zeros and flat areas flat, though other ties may be lost.
    In integers nothing is rounded.
    """
    if engine.name != "winograd" or sensitivity == Sensitivity.NONE or p.dtype == DType.INT8:
        return False
    is_local = p.is_dense_3x3 and dict(engine.config)["tile"] == 2
    return sensitivity == Sensitivity.TIES or not is_local
