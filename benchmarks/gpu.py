"""Times netc's Triton module beside PyTorch, in float16 on one GPU.

Every runner has the same folded network, and its logits must be within 1e-2 of float32's before it
is timed. Each row has a process of its own, so a failure costs only that row. Under
TRITON_INTERPRET=1 only the answers are checked. docs/triton.md has the method.
"""

from __future__ import annotations

import argparse
import math
import os
import signal
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import safetensors.torch
import torch
import torch._inductor.config
import triton
from torch import nn

import netc
from netc.ir import ops

DEVICE = "cpu" if triton.knobs.runtime.interpret else "cuda"
TOLERANCE = 1e-2
TURNS, CALLS = 5, 40
QUICK_SECONDS = 540  # of ten minutes, so that what is unfinished can still be reported
TIMING_SHARE = 0.2  # of the time that a group of rows has, kept for timing those that are ready

# Of the one case that a worker process holds: eager PyTorch, the peer and netc.
_runners: list[Callable[[], object]] = []


class Case(NamedTuple):
    prototxt: Path
    batch: int


def network_options(case: Case, weights: Path | None) -> dict[str, Any]:
    """The batch size, and the logits as a first output, since a softmax would hide errors."""
    plain = netc.compile(case.prototxt, weights, target="ir", opt=0)
    ((name, (_, *item)),) = plain.inputs.items()
    logits = [node.inputs[0].name for node in plain.graph.find(ops.Softmax)[-1:]]
    outputs = list(dict.fromkeys([*logits, *plain.outputs]))
    if plain.graph.is_untrained:
        raise ValueError("it has no weights; `--draw-weights` makes some")
    return {"weights": weights, "input_shapes": {name: (case.batch, *item)}, "outputs": outputs}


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
def prepare(case: Case, args: argparse.Namespace, scratch: Path) -> float:
    """Builds and checks the runners. Returns netc's error."""
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = torch._inductor.config.freezing = True
    drawn = scratch / f"{os.getpid()}.safetensors"
    options = network_options(
        case, draw_weights(case.prototxt, drawn) if args.draw_weights else None
    )
    (shape,) = options["input_shapes"].values()
    first, image = torch.randn(2, *shape)
    exact = netc.compile(case.prototxt, target="torch", opt=0, **options).load()(image)
    planar = image.to(DEVICE).half()
    packed = planar.contiguous(memory_format=torch.channels_last)

    options |= {"opt": 2, "dtype": "float16"}
    ours = netc.compile(case.prototxt, target="triton", tune=args.tune, **options).load()
    ours.overlap = args.overlap
    ours(first)  # this call captures, so the next is the one to judge
    error = check("netc", ours(planar), exact)

    eager = netc.compile(case.prototxt, target="torch", **options).load()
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


class Row:
    """A case in a process of its own. `failure` says why it has no figures."""

    def __init__(self, case: Case, worker: ProcessPoolExecutor) -> None:
        self.case, self.worker, self.failure = case, worker, ""
        self._process = worker.submit(os.getpid)

    def result(self, future: Future[Any], deadline: float) -> Any:
        try:
            return future.result(None if math.isinf(deadline) else deadline - time.monotonic())
        except TimeoutError:
            os.kill(self._process.result(), signal.SIGKILL)
            self.failure = "out of time"
        except Exception as fault:
            self.failure = next(iter(str(fault).splitlines()), type(fault).__name__)
        return None


def rows(
    cases: Sequence[Case], args: argparse.Namespace, deadline: float
) -> Iterator[tuple[Row, float, list[float]]]:
    """The cases compile side by side and give their answers. Then they are timed one by one."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        new_worker = partial(ProcessPoolExecutor, 1, get_context("spawn"))
        group = [Row(case, stack.enter_context(new_worker())) for case in cases]
        pending = [row.worker.submit(prepare, row.case, args, scratch) for row in group]
        ready = (1 - TIMING_SHARE) * deadline + TIMING_SHARE * time.monotonic()
        errors = []
        for row, future in zip(group, pending, strict=True):
            errors.append(error := row.result(future, ready))
            answer = row.failure or f"right to {error:.1e}"
            print(f"{row.case.prototxt} at batch {row.case.batch}: {answer}", file=sys.stderr)
        for row, error in zip(group, errors, strict=True):
            times = None if row.failure else row.result(row.worker.submit(measure), deadline)
            yield row, error, times or []


def table(batch: int, args: argparse.Namespace, deadline: float) -> bool:
    """Prints the rows of one batch size, and tells whether all have their figures."""
    cases = [Case(path, batch) for path in dict.fromkeys(args.prototxts)]
    ratios, failures = [], 0
    for first in range(0, len(cases), args.jobs):
        if time.monotonic() > deadline:
            print(f"| {len(cases) - first} more | {batch} | | | | | out of time |")
            return False
        for row, error, times in rows(cases[first : first + args.jobs], args, deadline):
            cells = ["", "", "", ""]
            if times:
                ratios.append(times[1] / times[2])
                cells = [*(f"{each:.0f}" for each in times), f"{ratios[-1]:.2f}x"]
            cells = [row.case.prototxt.stem, str(batch), *cells, row.failure or f"{error:.1e}"]
            print(f"| {' | '.join(cells)} |", flush=True)
            failures += bool(row.failure)
    if len(ratios) == len(cases):
        print(f"| geometric mean | {batch} | | | | {statistics.geometric_mean(ratios):.2f}x | |")
    return not failures


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("prototxts", nargs="+", type=Path)
    add("--batches", nargs="+", type=int, default=[1, 32])
    add("--jobs", type=int, help="networks that compile side by side (default: 4; all if quick)")
    add("--quick", action="store_true", help="end within ten minutes, and leave out torch.compile")
    add("--draw-weights", action="store_true", help="use random weights, and no caffemodel")
    add("--tune", action="store_true", help="build netc's module with --tune")
    add("--overlap", action="store_true", help="overlap its launches; needs capability 9.0")
    args = parser.parse_args()
    if DEVICE == "cuda" and not torch.cuda.is_available():
        parser.exit(1, "this benchmark needs a CUDA GPU\n")
    args.jobs = args.jobs or (len(args.prototxts) if args.quick else 4)
    return args


def main() -> None:
    args = arguments()
    deadline = time.monotonic() + QUICK_SECONDS if args.quick else math.inf
    card = torch.cuda.get_device_name() if DEVICE == "cuda" else "Triton's interpreter"
    versions = f"PyTorch {torch.__version__}, Triton {triton.__version__}"
    print(f"{card}, {versions}, CUDA {torch.version.cuda}\n")
    peer = "Eager in a graph" if args.quick else "torch.compile"
    print(f"| Network | Batch | Eager, µs | {peer}, µs | netc, µs | Speed-up | Error |")
    print("|---|--:|--:|--:|--:|--:|--:|", flush=True)
    complete = [table(batch, args, deadline) for batch in args.batches]
    sys.exit(not all(complete))


if __name__ == "__main__":
    main()
