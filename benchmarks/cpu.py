"""Times netc's C beside the runtimes that could run the same Caffe model, at batch 1.

Each runtime has a process of its own, and they take turns. One whose answer differs from that of
netc's NumPy interpreter is not timed. docs/benchmarks.md has the method and the command.
"""

from __future__ import annotations

import argparse
import math
import pickle
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from cpu_runtimes import NEED_OPENCV_4, RUNTIMES, Job

import netc
from netc.cli import main as netc_main

OURS = "netc"
TOLERANCE = 1e-3  # of the largest magnitude in an output


class Worker:
    """A runtime that has opened the model. `answer` is None where it could not."""

    def __init__(self, python: str, runtime: str, job: Job) -> None:
        script = Path(__file__).with_name("cpu_runtimes.py")
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        self.process = subprocess.Popen(
            [python, script],
            stdin=pipe,
            stdout=pipe,
            stderr=quiet,
        )
        try:
            self.answer = self.ask((runtime, job._asdict()))
        except EOFError:
            self.answer = None

    def ask(self, question: object) -> Any:
        pickle.dump(question, self.process.stdin)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout)

    def agrees(self, expected: list[np.ndarray]) -> bool:
        return all(
            got.size == want.size
            and np.abs(got.ravel() - want.ravel()).max() <= TOLERANCE * np.abs(want).max()
            for got, want in zip(self.answer, expected, strict=True)
        )


def prepare(model: str, folder: Path, threads: int) -> tuple[Job, list[np.ndarray]]:
    """Builds the C and the ONNX, and gives the answer that every runtime has to reach."""
    file, _, cut = model.partition(":")
    prototxt, outputs = Path(file), cut.split(",") if cut else []
    source = netc.compile(prototxt, target="ir", opt=0, outputs=outputs)
    ((name, (_, *item)),) = source.inputs.items()
    options = {"opt": 2, "outputs": outputs, "input_shapes": {name: (1, *item)}}
    netc.compile(prototxt, target="c", **options).save(folder / "model.c")
    compiled = netc.compile(prototxt, target="onnx", **options)
    compiled.save(folder / "model.onnx")

    image = np.random.default_rng(0).uniform(-1, 1, (1, *item)).astype(np.float32)
    np.save(folder / "image.npy", image)
    flags = [f"--input={folder}/image.npy", f"--outputs={','.join(compiled.outputs)}", "--quiet"]
    flags.append(f"--input-shape={name}={','.join(map(str, image.shape))}")
    if netc_main(["run", file, *flags, "-o", f"{folder}/answer.npz"]):
        raise SystemExit(f"netc cannot run {file}")
    with np.load(folder / "answer.npz") as answer:
        expected = [answer[output] for output in compiled.outputs]
    layers = [source.graph.outputs[output].node.origin.layer for output in compiled.outputs]
    return Job(prototxt, folder, name, image, list(compiled.outputs), layers, threads), expected


def measure(model: str, args: argparse.Namespace) -> dict[str, float | str]:
    """The least milliseconds of each runtime, or why it has none."""
    with TemporaryDirectory() as folder, ExitStack() as stack:
        job, expected = prepare(model, Path(folder), args.threads)
        row: dict[str, float | str] = {}
        timed = {}
        for runtime in (OURS, *args.peers):
            worker = Worker(
                args.opencv4 if runtime in NEED_OPENCV_4 else sys.executable, runtime, job
            )
            stack.enter_context(worker.process)
            if worker.answer is None:
                row[runtime] = "fails"
            elif not worker.agrees(expected):
                row[runtime] = "wrong"
            else:
                row[runtime], timed[runtime] = math.inf, worker
        for _ in range(args.rounds):
            for runtime, worker in timed.items():
                row[runtime] = min(row[runtime], 1000 * worker.ask("time"))
        return row


def main() -> None:
    peers = [runtime for runtime in RUNTIMES if runtime != OURS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models",
        nargs="+",
        metavar="PROTOTXT[:OUTPUT,...]",
        help="each with its caffemodel beside it; outputs cut it short",
    )
    parser.add_argument("--opencv4", required=True, help="a Python that has OpenCV 4 and MNN")
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=8)
    args = parser.parse_args()

    print(f"| Network, ms | {OURS} | {' | '.join(args.peers)} | Over the fastest |")
    print(f"|---|{'--:|' * (len(args.peers) + 2)}")
    leads = []
    for model in args.models:
        row = measure(model, args)
        rivals = [row[peer] for peer in args.peers if isinstance(row[peer], float)]
        if isinstance(row[OURS], str) or not rivals:
            raise SystemExit(f"nothing to compare on {model}: {row}")
        leads.append(min(rivals) / row[OURS])
        cells = (x if isinstance(x, str) else f"{x:#.3g}".rstrip(".") for x in row.values())
        name = Path(model.partition(":")[0]).stem
        print(f"| {name} | {' | '.join(cells)} | {leads[-1]:.2f}x |", flush=True)
    mean = statistics.geometric_mean(leads)
    print(f"| Geometric mean |{' |' * (len(args.peers) + 1)} {mean:.2f}x |")


if __name__ == "__main__":
    main()
