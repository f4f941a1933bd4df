"""Fits the `Costs` of netc/targets/c/engines.py to the times of single layers on every engine.

layer_times.csv has those times, from one core of an AMD EPYC (Zen 5). `--measure ISA` takes them
anew for one instruction set. Adopt fitted numbers only if the networks of cpu.py get no slower.
"""

from __future__ import annotations

import argparse
import random
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import SETS, Harness, Layer, every_trial, problems

from netc.ir import Array
from netc.ir.schedule import Engine
from netc.targets.c import engines
from netc.targets.c.engines import COSTS, Costs
from netc.targets.c.problem import CACHED_MODEL, Problem

TIMES = Path(__file__).with_name("layer_times.csv")
_PULL = 0.2  # towards the present numbers, which settles those that the times do not


class Timed(NamedTuple):
    isa: str
    problem: Problem
    microseconds: dict[str, float]  # by `_label`


def layers() -> Iterator[Layer]:
    """Shapes as networks have them: first layers, inner products, and the layers between."""
    pick = random.Random(0).choice
    for kernel, stride, filters in (3, 1, 10), (3, 1, 64), (3, 2, 32), (5, 1, 20), (7, 2, 64):
        yield Layer(3, filters, 112, 112, kernel, stride, kernel // 2)
    for channels, filters in (128, 2), (576, 128), (1024, 1000), (256, 64):
        for batch in (1, 3, 16):
            yield Layer(channels, filters, 1, 1, batch=batch, zeros=pick((0, 50)))
    for channels, side, kernel in (
        (512, 7, 3),
        (256, 14, 3),
        (384, 13, 3),
        (256, 28, 3),
        (1536, 7, 1),
    ):
        yield Layer(channels, channels, side, side, kernel, pad=kernel // 2, zeros=50)
    for _ in range(60):
        side, kernel = pick((3, 7, 14, 14, 28, 56)), pick((1, 1, 3, 3, 3, 5))
        widths = [n for n in (8, 16, 32, 48, 64, 128, 256, 512) if n * side * kernel <= 12000]
        widths = widths[-5:] if kernel == 1 else [n for n in widths if n * kernel <= 400]
        form = pick(({"zeros": 0}, {"zeros": 40}, {"zeros": 60}, {"has_prologue": 1}))
        window = kernel, pick((1, 1, 1, 1, 2)), kernel // 2
        yield Layer(pick(widths), pick(widths), side, side, *window, **form)


def measure(isa: str, rounds: int) -> None:
    rows = [row for row in _rows() if row[0] != isa]
    for layer, group in groupby(every_trial([*dict.fromkeys(layers())]), lambda x: x.layer):
        trials = list(group)
        results = zip(trials, Harness(trials).run(isa, rounds=rounds), strict=True)
        times = (f"{_label(x.engine)}={1e6 * result.seconds:.4g}" for x, result in results)
        rows.append([isa, *map(str, layer), " ".join(times)])
    header = ["isa", *Layer._fields, "microseconds"]
    TIMES.write_text("".join(f"{','.join(row)}\n" for row in (header, *rows)))


def recorded() -> list[Timed]:
    rows = [(isa, Layer(*map(int, sizes)), times.split()) for isa, *sizes, times in _rows()]
    distinct = [*dict.fromkeys(layer for _, layer, _ in rows)]
    found, timed = dict(zip(distinct, problems(distinct), strict=True)), []
    for isa, layer, times in rows:
        problem = found[layer]  # which was timed in a model with a copy for each engine
        problem.is_cached = len(times) * problem.fused.lead.inputs[1].array.nbytes <= CACHED_MODEL
        pairs = (time.split("=") for time in times)
        timed.append(Timed(isa, problem, {label: float(time) for label, time in pairs}))
    return timed


def misfits(timed: list[Timed], costs: Costs) -> Array:
    """The logarithm of each time over its cycles, less the mean of that for the same layer."""
    ratios = (
        np.log([x.microseconds[label] / cycles for label, cycles in cycles_of(x, costs).items()])
        for x in timed
    )
    return np.concatenate([each - each.mean() for each in ratios])


def regret(timed: list[Timed], costs: Costs) -> float:
    """The geometric mean, over the layers, of the chosen engine's time over the best one's."""
    losses = []
    for x in timed:
        cycles = cycles_of(x, costs)
        chosen = min(cycles, key=cycles.__getitem__)
        losses.append(x.microseconds[chosen] / min(x.microseconds.values()))
    return float(np.exp(np.log(losses).mean()))


def fitted(timed: list[Timed]) -> Costs:
    """Least squares in the logarithms of the costs, by damped Gauss-Newton steps.

    Only the ratios of times count, so the first cost stays as it is and gives the unit.
    """

    def residuals(change: Array) -> Array:
        costs = Costs(*(np.exp(change) * COSTS).tolist())
        return np.concatenate([misfits(timed, costs), _PULL * change, 100 * change[:1]])

    change, nudges = np.zeros(len(COSTS)), 1e-3 * np.eye(len(COSTS))
    for _ in range(20):
        now = residuals(change)
        slopes = np.stack([(residuals(change + nudge) - now) / 1e-3 for nudge in nudges], 1)
        change -= 0.5 * np.linalg.lstsq(slopes, now)[0]
    return Costs(*(float(f"{x:.2g}") for x in np.exp(change) * COSTS))


def _rows() -> list[list[str]]:
    return [line.split(",") for line in TIMES.read_text().splitlines()[1:]]


def _label(engine: Engine) -> str:
    return f"{engine.name}{dict(engine.config).get('tile', '')}"


def cycles_of(x: Timed, costs: Costs) -> dict[str, float]:
    return {_label(engine): cycles for engine, cycles in engines.offers(x.problem, costs).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measure", choices=SETS)
    parser.add_argument("--rounds", type=int, default=40)
    args = parser.parse_args()
    if args.measure:
        measure(args.measure, args.rounds)
    timed = recorded()
    both = COSTS, fitted(timed)
    print("| Cost | Present | Fitted |\n|---|--:|--:|")
    for name, *numbers in zip(Costs._fields, *both, strict=True):
        print(f"| {name} | {numbers[0]:.2g} | {numbers[1]:.2g} |")
    for isa in dict.fromkeys(x.isa for x in timed):
        own = [x for x in timed if x.isa == isa]
        print(f"| {isa}: misfit, RMS |", *(f"{misfits(own, costs).std():.1%} |" for costs in both))
        print(f"| {isa}: chosen over best |", *(f"{regret(own, costs):.3f} |" for costs in both))


if __name__ == "__main__":
    main()
