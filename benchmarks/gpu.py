"""Checks netc's Triton target on a GPU, and times it beside PyTorch in float16.

From a bare checkout, `python benchmarks/gpu.py --quick` verifies LeNet, checks each kind of kernel
and times seven generated networks, within ten minutes. Errors go whole to standard error. Under
TRITON_INTERPRET=1 it checks only answers, on small images. docs/triton.md has the method.
"""

from __future__ import annotations

import argparse
import math
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gpu_checks
import networks
import safetensors.torch
import torch
import torch._inductor.config
import triton
from gpu_checks import DEVICE
from torch import nn
from workers import Worker

import netc
from netc.ir import ops

TOLERANCE = 1e-2
TURNS, CALLS = 5, 40
QUICK_SECONDS = 540  # of ten minutes, so that what is unfinished can still be reported
CHECK_SECONDS = 180  # of those
TIMING_SHARE = 0.2  # of the time that a group of rows has, kept for timing those that are ready

# Of the one network that a worker process holds: eager PyTorch, the peer and netc.
_runners: list[Callable[[], object]] = []


def model_files(network: str, args: argparse.Namespace, folder: Path) -> tuple[Path, Path | None]:
    """The prototxt, and its weights unless they lie beside it."""
    if network in networks.NETWORKS:
        small = 67 if network == "alexnet" else 35
        return networks.write(network, folder, small if DEVICE == "cpu" else None), None
    prototxt = Path(network)
    if args.draw_weights:
        return prototxt, draw_weights(prototxt, folder / "drawn.safetensors")
    if netc.compile(prototxt, target="ir", opt=0).graph.is_untrained:
        raise ValueError("it has no weights; `--draw-weights` makes some")
    return prototxt, None


def network_options(prototxt: Path, weights: Path | None, batch: int) -> dict[str, Any]:
    """The batch size, and the logits as a first output, since a softmax would hide errors."""
    plain = netc.compile(prototxt, weights, target="ir", opt=0)
    ((name, (_, *item)),) = plain.inputs.items()
    logits = [node.inputs[0].name for node in plain.graph.find(ops.Softmax)[-1:]]
    outputs = list(dict.fromkeys([*logits, *plain.outputs]))
    return {"weights": weights, "input_shapes": {name: (batch, *item)}, "outputs": outputs}


def draw_weights(prototxt: Path, path: Path) -> Path:
    """Random weights that give each layer's result a deviation of 1, which float16 can hold."""

    def normalise(layer: nn.Module, inputs: object, y: torch.Tensor) -> torch.Tensor:
        layer.weight /= y.std()
        return y / y.std()

    fresh = netc.compile(prototxt, target="torch", reinit="*")
    network, ((_, *item),) = fresh.load(), fresh.inputs.values()
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.register_forward_hook(normalise)
    network(torch.randn(1, *item))
    safetensors.torch.save_model(network, str(path))
    return path


@torch.no_grad()
def prepare(network: str, batch: int, args: argparse.Namespace, folder: Path) -> float:
    """Builds and checks the runners. Returns netc's error."""
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = torch._inductor.config.freezing = True
    prototxt, weights = model_files(network, args, folder)
    options = network_options(prototxt, weights, batch)
    (shape,) = options["input_shapes"].values()
    first, image = torch.randn(2, *shape)
    exact = netc.compile(prototxt, target="torch", opt=0, **options).load()(image)
    planar = image.to(DEVICE).half()
    packed = planar.contiguous(memory_format=torch.channels_last)

    options |= {"opt": 2, "dtype": "float16"}
    ours = netc.compile(prototxt, target="triton", tune=args.tune, **options).load()
    ours.overlap = args.overlap
    ours(first)  # this call captures, so the next is the one to judge
    error = check("netc", ours(planar), exact)

    eager = netc.compile(prototxt, target="torch", **options).load()
    peer = eager = eager.to(DEVICE, memory_format=torch.channels_last)
    check("eager PyTorch", eager(packed), exact)
    if not args.quick:
        peer = torch.compile(eager, dynamic=False, mode="max-autotune-no-cudagraphs")
        check("torch.compile", peer(packed), exact)
    if DEVICE == "cuda":
        graphed = Graphed(partial(peer, packed))
        _runners[:] = partial(eager, packed), graphed, ours.plan(planar).replay
    return error


def check(who: str, got: Any, exact: Any) -> float:
    got, exact = ((y[0] if isinstance(y, tuple) else y).float().cpu() for y in (got, exact))
    error = float((got - exact).norm() / exact.norm())
    if not error <= TOLERANCE:
        raise ArithmeticError(f"{who} is off by {error:.2g}")
    return error


class Graphed:
    """A function as a CUDA graph. It holds the function, whose tensors the graph reads."""

    def __init__(self, run: Callable[[], object]) -> None:
        self.run, self.graph = run, torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(3):
                run()
        with torch.cuda.graph(self.graph, stream=stream):
            run()

    def __call__(self) -> None:
        self.graph.replay()


@torch.no_grad()
def measure() -> list[float]:
    """The median microseconds of each runner. They take turns, so that all meet the same clock."""
    times: list[list[float]] = [[] for _ in _runners]
    for _ in range(TURNS):
        for run, own in zip(_runners, times, strict=True):
            own += microseconds(run)
    return [statistics.median(own) for own in times]


def microseconds(run: Callable[[], object]) -> list[float]:
    events = [torch.cuda.Event(enable_timing=True) for _ in range(CALLS + 1)]
    for event in events:
        run()
        event.record()
    torch.cuda.synchronize()
    return [1000 * start.elapsed_time(end) for start, end in pairwise(events)]


def checks(deadline: float) -> bool:
    """Prints a row for LeNet and for each kind of kernel, and tells whether all are right."""
    print("| Check | Result |\n|---|---|")
    failures = 0
    for names in in_groups(list(gpu_checks.CHECKS), len(os.sched_getaffinity(0))):
        with ExitStack() as stack:
            group = [stack.enter_context(Worker(n)).start(gpu_checks.run, n) for n in names]
            for worker in group:
                found = worker.result(deadline)
                print(f"| {worker.label} | {found or f'FAILS: {worker.failure}'} |", flush=True)
                failures += not found
    return not failures


def in_groups(names: Sequence[str], size: int) -> list[Sequence[str]]:
    return [names[first : first + size] for first in range(0, len(names), size)]


def rows(
    names: Sequence[str], batch: int, args: argparse.Namespace, deadline: float
) -> Iterator[tuple[str, list[float]]]:
    """Each network's error or failure, and its times. All compile at once, and are timed alone."""
    if time.monotonic() > deadline:
        yield from (("FAILS: out of time", []) for _ in names)
        return
    with ExitStack() as stack:
        group = []
        for name in names:
            folder = Path(stack.enter_context(TemporaryDirectory()))
            worker = stack.enter_context(Worker(f"{name} at batch {batch}"))
            group.append(worker.start(prepare, name, batch, args, folder))
        ready = (1 - TIMING_SHARE) * deadline + TIMING_SHARE * time.monotonic()
        errors = [worker.result(ready) for worker in group]
        for worker, error in zip(group, errors, strict=True):
            times = None if worker.failure else worker.start(measure).result(deadline)
            yield f"FAILS: {worker.failure}" if worker.failure else f"{error:.1e}", times or []


def table(batch: int, args: argparse.Namespace, deadline: float) -> bool:
    """Prints the rows of one batch size, and tells whether all are right."""
    ratios, failures = [], 0
    for names in in_groups(args.networks, args.jobs):
        for name, (outcome, times) in zip(names, rows(names, batch, args, deadline), strict=True):
            cells = ["", "", "", ""]
            if times:
                ratios.append(times[1] / times[2])
                cells = [*(f"{each:.0f}" for each in times), f"{ratios[-1]:.2f}x"]
            print(f"| {Path(name).stem} | {batch} | {' | '.join(cells)} | {outcome} |", flush=True)
            failures += outcome.startswith("FAILS")
    if len(ratios) == len(args.networks):
        print(f"| geometric mean | {batch} | | | | {statistics.geometric_mean(ratios):.2f}x | |")
    return not failures


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    names = list(networks.NETWORKS)
    add("networks", nargs="*", default=names, help=f"prototxts, or of {', '.join(names)} (default)")
    add("--batches", nargs="+", type=int, default=[1, 32])
    add("--jobs", type=int, help="networks that compile side by side (default: 4; all if quick)")
    add("--quick", action="store_true", help="end within ten minutes, and leave out torch.compile")
    add("--draw-weights", action="store_true", help="give the prototxts random weights")
    add("--tune", action="store_true", help="build netc's module with --tune")
    add("--overlap", action="store_true", help="overlap its launches; needs capability 9.0")
    args = parser.parse_args()
    if DEVICE == "cuda" and not torch.cuda.is_available():
        parser.exit(1, "this needs a CUDA GPU, or TRITON_INTERPRET=1 for a rehearsal\n")
    args.jobs = args.jobs or (len(args.networks) if args.quick else 4)
    return args


def main() -> None:
    args = arguments()
    deadline = time.monotonic() + QUICK_SECONDS if args.quick else math.inf
    card = torch.cuda.get_device_name() if DEVICE == "cuda" else "Triton's interpreter"
    versions = f"PyTorch {torch.__version__}, Triton {triton.__version__}"
    print(f"{card}, {versions}, CUDA {torch.version.cuda}\n")
    are_right = checks(deadline - QUICK_SECONDS + CHECK_SECONDS)
    peer = "Eager in a graph" if args.quick else "torch.compile"
    print(f"\n| Network | Batch | Eager, µs | {peer}, µs | netc, µs | Speed-up | Error |")
    print("|---|--:|--:|--:|--:|--:|--:|", flush=True)
    complete = [table(batch, args, deadline) for batch in args.batches]
    sys.exit(not (are_right and all(complete)))


if __name__ == "__main__":
    main()
