"""Runs single layers on the C's engines, and gives the error and the time of each.

    python benchmarks/harness.py channels=64 filters=64 height=56 width=56 kernel=3 pad=1 --isa avx2

Many layers share one build, each with an input of its own.
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

import netc
from netc.ir import Array, Node, Op
from netc.ir.schedule import Engine
from netc.targets.c import engines
from netc.targets.c.problem import Problem
from netc.targets.c.ranking import Ranking

SETS = ("avx512", "avx2", "neon", "portable")  # the best first
_FILLERS = 'weight_filler { type: "xavier" } bias_filler { type: "uniform" min: -0.1 max: 0.1 }'


class Layer(NamedTuple):
    """A convolution with a bias. With up to four channels, it reads the caller's planes."""

    channels: int
    filters: int
    height: int  # of its input
    width: int
    kernel: int = 1
    stride: int = 1
    pad: int = 0
    dilation: int = 1
    groups: int = 1
    batch: int = 1
    zeros: int = 0  # per cent of its input
    has_prologue: int = 0
    is_transposed: int = 0

    def prototxt(self, name: str) -> str:
        """A TanH keeps zeros, fuses with nothing, and leaves its result in the cache."""
        shape = f"dim: {[self.batch, self.channels, self.height, self.width]}"
        window = f"kernel_size: {self.kernel} stride: {self.stride} pad: {self.pad}"
        window += f" dilation: {self.dilation} group: {self.groups} num_output: {self.filters}"
        kind = "Deconvolution" if self.is_transposed else "Convolution"
        layers = [
            ("x", "Input", f"input_param {{ shape {{ {shape} }} }}"),
            *[("t", "TanH", "")] * (self.channels > 4 and not self.has_prologue),
            *[("p", "Power", "power_param { scale: 0.5 }")] * self.has_prologue,
            *[("r", "ReLU", "")] * self.has_prologue,
            ("", kind, f"convolution_param {{ {window} {_FILLERS} }}"),
        ]
        text, bottom = "", ""
        for ending, kind, body in layers:
            top = f"{name}{ending}"
            text += f'layer {{ name: "{top}" type: "{kind}" {bottom} top: "{top}" {body} }}\n'
            bottom = f'bottom: "{top}"'
        return text

    def input(self) -> Array:
        random, shape = np.random.default_rng(0), (self.batch, self.channels, *self[2:4])
        values = random.uniform(-1, 1, shape) * (100 * random.random(shape) >= self.zeros)
        return values.astype(np.float32)


class Trial(NamedTuple):
    """A layer on an engine. Settings that it leaves out are those of the engine's first offer."""

    layer: Layer
    engine: Engine


class Result(NamedTuple):
    engine: str  # as the net reports the step that it timed
    error: float  # the largest, over the largest magnitude of the true result
    seconds: float


class Harness:
    def __init__(self, trials: Sequence[Trial]) -> None:
        self.names = [f"n{i}" for i in range(len(trials))]
        layers = [trial.layer for trial in trials]
        self.compiled, self._reference = _compiled(layers, "c", 2), _compiled(layers, "ir", 0)
        self.inputs = {f"{name}x": x.input() for name, x in zip(self.names, layers, strict=True)}
        for (node, problem), trial in zip(_problems(self.compiled), trials, strict=True):
            node.engine = _completed(trial, engines.offers(problem, engines.COSTS))

    def errors(self, outputs: Mapping[str, Array]) -> list[float]:
        """Against netc's NumPy interpreter."""
        expected = self._reference.run(self.inputs)
        pairs = ((outputs[name], expected[name]) for name in self.names)
        return [float(np.abs(got - want).max() / np.abs(want).max()) for got, want in pairs]

    def run(self, isa: str = "", threads: int = 1, rounds: int = 1) -> list[Result]:
        """On an instruction set of this processor, by default its best."""
        with patch.dict(os.environ, CFLAGS=os.environ.get("CFLAGS", "") + _flags(isa)):
            net = self.compiled.load(threads=threads)
            if isa not in ("", net.instruction_set):
                raise SystemExit(f"this processor has no {isa}")
        errors = self.errors(net(self.inputs))
        net.time_steps()
        steps = []
        for _ in range(rounds):
            net(self.inputs)
            by_layer = {name: step for step in net.steps() for name in step.name.split(", ")}
            steps.append([by_layer[name] for name in self.names])
        return [
            Result(runs[0].operation, error, min(run.seconds for run in runs))
            for runs, error in zip(zip(*steps, strict=True), errors, strict=True)
        ]


def problems(layers: Sequence[Layer]) -> list[Problem]:
    """What the cost model is told of each, with the true share of zeros."""
    found = [problem for _, problem in _problems(_compiled(layers, "c", 2))]
    for problem, layer in zip(found, layers, strict=True):
        problem.density = (1 - layer.zeros / 100) / (1 + layer.has_prologue)
    return found


def every_trial(layers: Sequence[Layer]) -> list[Trial]:
    """Each layer on each engine that offers to run it."""
    offers = (engines.offers(problem, engines.COSTS) for problem in problems(layers))
    return [Trial(layer, x) for layer, each in zip(layers, offers, strict=True) for x in each]


def _flags(isa: str) -> str:
    """Those that make an instruction set the best one that is built."""
    if not isa:
        return ""
    *better, own = (name.upper() for name in SETS[: SETS.index(isa) + 1])
    return "".join(f" -UNETC_{name} -DNETC_{name}=0" for name in better) + f" -UNETC_{own}"


def _compiled(layers: Iterable[Layer], target: str, opt: int) -> netc.Compiled:
    with TemporaryDirectory() as folder:
        path = Path(folder, "layers.prototxt")
        path.write_text("".join(layer.prototxt(f"n{i}") for i, layer in enumerate(layers)))
        return netc.compile(path, target=target, opt=opt)


def _problems(compiled: netc.Compiled) -> Iterator[tuple[Node[Op], Problem]]:
    ranking = Ranking(compiled.graph)
    for i in range(len(compiled.outputs)):
        problem = ranking.problem(compiled.graph.outputs[f"n{i}"].node)
        yield problem.fused.lead, problem


def _completed(trial: Trial, offers: Iterable[Engine]) -> Engine:
    """`pixels`, which cuts the bands, may be any number. Other settings pick among the offers."""
    wanted = dict(trial.engine.config)
    for offer in offers:
        config = dict(offer.config)
        agrees = all(config.get(key) == wanted[key] for key in wanted.keys() - {"pixels"})
        if offer.name == trial.engine.name and agrees:
            return Engine(offer.name, tuple((config | wanted).items()))
    raise ValueError(f"{trial.engine} cannot run {trial.layer}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("fields", nargs="+", metavar="NAME=N", help=", ".join(Layer._fields))
    parser.add_argument("--engine", help="by default, each that can run it")
    parser.add_argument("--isa", choices=SETS, default="")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=30)
    args = parser.parse_args()
    layer = Layer(**{name: int(n) for name, n in (field.split("=") for field in args.fields)})
    trials = [x for x in every_trial([layer]) if args.engine in (None, x.engine.name)]
    if not trials:
        raise SystemExit(f"`{args.engine}` cannot run that layer")
    print("| Engine | Error | Microseconds |\n|---|--:|--:|")
    for result in Harness(trials).run(args.isa, args.threads, args.rounds):
        print(f"| {result.engine} | {result.error:.1e} | {1e6 * result.seconds:.1f} |")


if __name__ == "__main__":
    main()
