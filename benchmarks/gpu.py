"""Times netc's Triton module beside eager PyTorch and torch.compile, in float16 on one GPU.

All three run the same folded network, after their logits are found within 1e-2 of float32. Each
prototxt needs its caffemodel beside it. docs/bench.md has the method.
"""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch._inductor.config
import triton

import netc
from netc.ir import ops

DEVICE = "cuda"
TOLERANCE = 1e-2
TURNS, CALLS = 5, 40

# Of the one case that a worker process holds: eager PyTorch, torch.compile and netc.
_runners: list[Callable[[], object]] = []


class Case(NamedTuple):
    prototxt: Path
    batch: int


def network_options(case: Case) -> dict[str, Any]:
    """The batch size, and the logits as a first output, since a softmax would hide errors."""
    plain = netc.compile(case.prototxt, target="ir", opt=0)
    ((name, (_, *item)),) = plain.inputs.items()
    logits = [node.inputs[0].name for node in plain.graph.find(ops.Softmax)[-1:]]
    outputs = list(dict.fromkeys([*logits, *plain.outputs]))
    return {"input_shapes": {name: (case.batch, *item)}, "outputs": outputs}


@torch.no_grad()
def prepare(case: Case, tune: bool) -> float:
    """Builds and checks the three runners. Returns netc's error."""
    torch.backends.cudnn.benchmark = torch._inductor.config.freezing = True
    options = network_options(case)
    (shape,) = options["input_shapes"].values()
    image = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(DEVICE)
    exact = netc.compile(case.prototxt, target="torch", opt=0, **options).load()(image.cpu())

    options |= {"opt": 2, "dtype": "float16"}
    ours = netc.compile(case.prototxt, target="triton", tune=tune, **options).load()
    eager = netc.compile(case.prototxt, target="torch", **options).load()
    eager = eager.to(DEVICE, memory_format=torch.channels_last)
    peer = torch.compile(eager, dynamic=False, mode="max-autotune-no-cudagraphs")
    planar = image.half()
    packed = planar.contiguous(memory_format=torch.channels_last)

    check(case, "eager PyTorch", eager(packed), exact)
    check(case, "torch.compile", peer(packed), exact)
    error = check(case, "netc", ours(planar), exact)
    _runners[:] = partial(eager, packed), Graphed(partial(peer, packed)), ours.plan(planar).replay
    return error


def check(case: Case, who: str, got: Any, exact: Any) -> float:
    got, exact = ((y[0] if isinstance(y, tuple) else y).float().cpu() for y in (got, exact))
    error = float((got - exact).norm() / exact.norm())
    if not error <= TOLERANCE:
        raise ArithmeticError(f"{who} is off by {error:.2g} on {case.prototxt} at {case.batch}")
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


def results(cases: Sequence[Case], jobs: int, tune: bool) -> Iterator[tuple[float, list[float]]]:
    """`jobs` cases compile side by side, each in its own process, and are then timed one by one."""
    for first in range(0, len(cases), jobs):
        with ExitStack() as stack:
            workers = {
                case: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
                for case in cases[first : first + jobs]
            }
            pending = [worker.submit(prepare, case, tune) for case, worker in workers.items()]
            errors = [future.result() for future in pending]
            for error, worker in zip(errors, workers.values(), strict=True):
                yield error, worker.submit(measure).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prototxts", nargs="+", type=Path)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--jobs", type=int, default=4, help="networks that compile side by side")
    parser.add_argument("--tune", action="store_true", help="build netc's module with --tune")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        parser.exit(1, "this benchmark needs a CUDA GPU\n")

    versions = f"PyTorch {torch.__version__}, Triton {triton.__version__}"
    print(f"{torch.cuda.get_device_name()}, {versions}, CUDA {torch.version.cuda}\n")
    print("| Network | Batch | Eager, µs | torch.compile, µs | netc, µs | Speed-up | Error |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for batch in args.batches:
        cases = [Case(path, batch) for path in dict.fromkeys(args.prototxts)]
        ratios = []
        for case, (error, times) in zip(cases, results(cases, args.jobs, args.tune), strict=True):
            ratios.append(times[1] / times[2])
            cells = " | ".join(f"{time:.0f}" for time in times)
            name = case.prototxt.stem
            print(f"| {name} | {batch} | {cells} | {ratios[-1]:.2f}x | {error:.1e} |", flush=True)
        print(f"| geometric mean | {batch} | | | | {statistics.geometric_mean(ratios):.2f}x | |")


if __name__ == "__main__":
    main()
