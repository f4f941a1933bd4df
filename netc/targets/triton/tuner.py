"""`--tune`: times the most promising engines of each kernel on the GPU.

A round builds the whole network with the next candidate of every kernel, so that all compile side
by side and each is timed on its real operands.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import torch
import triton

from netc.ir import Graph
from netc.ir.schedule import Engine
from netc.passes.schedule.sizes import typical, typical_sizes
from netc.support.diagnostics import Report, error
from netc.targets.python import execution, source
from netc.targets.triton import TritonSettings, engines, module, runtime
from netc.targets.triton.ranking import EngineRanking
from netc.targets.triton.tuning import Entry, Table


def measure(ranking: EngineRanking, settings: TritonSettings, report: Report) -> Table:
    card = card_name(settings.device)
    shortlists = {name: engines.shortlist(ranked) for name, ranked in ranking.ranked.items()}
    rounds = max(map(len, shortlists.values()), default=0)
    times: dict[str, dict[Engine, float]] = defaultdict(dict)
    for number in range(rounds):
        report.progress(f"tuning on {card}", number, rounds)
        trial = {name: listed[number % len(listed)] for name, listed in shortlists.items()}
        for name, seconds in _time(ranking, trial, settings):
            times[name][trial[name]] = min(seconds, times[name].get(trial[name], math.inf))
    return {name: Entry(card, _best_of_each(timed)) for name, timed in times.items()}


def card_name(device: str | None) -> str:
    try:
        return torch.cuda.get_device_name(runtime.choose_device(device or "cuda"))
    except runtime.NoDeviceError:
        advice = "tune where there is one, without TRITON_INTERPRET, and pass `--tuning-file` here"
        message = "`--tune` needs a CUDA GPU of compute capability 8.0 or later"
        raise error("no-gpu", message, help=advice) from None


def _time(
    ranking: EngineRanking, trial: Mapping[str, Engine], settings: TritonSettings
) -> Iterator[tuple[str, float]]:
    for node in ranking.graph.operations:
        is_kernel = node in ranking.kernels
        node.engine = trial[ranking.kernels[node]] if is_kernel else ranking.best(node)
    generated = module.generate(ranking.graph, settings)
    code = source.execute(generated.text)
    network = code.build({k: execution.to_tensor(array) for k, array in generated.weights.items()})
    with network.turn():
        plan = _plan(network, ranking.graph)
        # Noise is no valid label or index, so the layers in PyTorch are left out.
        launches = [step for step in plan.steps if isinstance(step, code.Launch)]
        plan.compile()
        for name, step in zip(ranking.kernels.values(), launches, strict=True):
            try:
                yield name, plan.time(step)
            except triton.TritonError:  # this tile does not fit this card
                yield name, math.inf


def _plan(network: Any, graph: Graph) -> Any:
    sizes = typical_sizes(graph)
    shapes = ([typical(dim, sizes) for dim in x.shape] for x in graph.inputs.values())
    try:
        plan = network.plan(*(torch.empty(shape, device="meta") for shape in shapes))
    except ValueError as fault:
        message = f"`--tune` cannot run the network at {sizes}: {fault}"
        raise error("bad-option", message, help="fix the sizes with `--input-shape`") from None
    for place in plan.inputs:
        place.normal_()
    return plan


def _best_of_each(times: Mapping[Engine, float]) -> list[Engine]:
    """The fastest configuration of each engine. The runners-up serve a later `--engine`."""
    best: dict[str, Engine] = {}
    for engine in sorted(times, key=times.__getitem__):
        if math.isfinite(times[engine]):
            best.setdefault(engine.name, engine)
    return list(best.values())
