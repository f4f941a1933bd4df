"""What benchmarks/dnn.py and pycaffe.py share: a stand-in, its original and the bare C, in turns.

Each has a process of its own. The first two are timed only after their results are found to agree.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import checkout
import numpy as np

import netc


class Side(NamedTuple):
    python: str
    calls: str  # a function of standin_worker.py
    module: str
    options: dict[str, Any]


class Worker(subprocess.Popen[str]):
    """A process that has given its first result, after `first` seconds."""

    def __init__(self, side: Side, model: str, threads: int, **variables: str) -> None:
        file, _, sizes = model.partition(":")
        ((_, *item),) = netc.compile(file, target="ir", opt=0).inputs.values()
        self.shape = [*map(int, sizes.split("x"))] if sizes else [1, *item]
        job = {"calls": side.calls, "module": side.module, "shape": self.shape}
        job["files"] = file, str(Path(file).with_suffix(".caffemodel"))
        job["options"] = side.options | {"threads": threads}
        variables |= {f"{name}_NUM_THREADS": str(threads) for name in ("OMP", "OPENBLAS")}
        variables |= {"GLOG_minloglevel": "2", "PYTHONWARNINGS": "ignore"}
        # An installed package has its bytecode, and the first result should not wait for that.
        variables |= {"PYTHONPATH": str(checkout.ROOT), "PYTHONDONTWRITEBYTECODE": ""}
        with TemporaryDirectory() as folder:
            job["answer"] = answer = f"{folder}/answer.npz"
            command = [side.python, Path(__file__).with_name("standin_worker.py"), json.dumps(job)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            super().__init__(command, env=os.environ | variables, **pipes)
            self.first = float(self.stdout.readline())
            with np.load(answer) as arrays:
                self.answer = list(arrays.values())

    def seconds(self) -> float:
        print(file=self.stdin, flush=True)
        return float(self.stdout.readline())


def parser(about: str, variable: str) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=about)
    made.add_argument("models", nargs="+", metavar="PROTOTXT[:NxCxHxW]")
    made.add_argument("--rounds", type=int, default=9)
    made.add_argument("--threads", type=int, default=1)
    python = os.environ.get(variable)
    made.add_argument("--python", default=python, required=not python, help=f"default: ${variable}")
    return made


def print_table(
    args: argparse.Namespace,
    theirs: Side,
    ours: Side,
    more: dict[str, Callable[[str], float]],
) -> None:
    """`more` are further columns, each a function of the model."""
    titles = ["Network", f"{theirs.module}, ms", f"{ours.module}, ms", "Bare C, ms", "Speed-up"]
    print(f"| {' | '.join([*titles, *more])} |\n|---|{'--:|' * (len(more) + 4)}")
    ratios = []
    for model in args.models:
        sides = theirs, ours, Side(sys.executable, "bare_c", "netc", {})
        first, second, bare = (Worker(side, model, args.threads) for side in sides)
        with first, second, bare:
            for expected, found in zip(first.answer, second.answer, strict=True):
                tolerance = 1e-3 * np.abs(expected).max()
                np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)
            rounds = [[x.seconds() for x in (first, second, bare)] for _ in range(args.rounds)]
        times = 1000 * np.min(rounds, axis=0)
        ratios.append(times[0] / times[1])
        cells = [Path(model).name.replace(".prototxt", "").replace(":", " at ")]
        cells += [*(f"{time:.3g}" if time < 100 else f"{time:.0f}" for time in times)]
        cells += [f"{ratios[-1]:.2f}x", *(f"{column(model):.2f}" for column in more.values())]
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"| Geometric mean | | | | {statistics.geometric_mean(ratios):.2f}x |{' |' * len(more)}")
