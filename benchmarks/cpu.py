"""Times netc's C beside the runtimes that could run the same Caffe model, at batch 1.

Each runtime has a process of its own, and they take turns. One whose answer differs from that of
netc's NumPy interpreter is not timed, and one that computes in fewer bits has its relative L2 error
beside its time. docs/benchmarks.md has the method and the command.
"""

from __future__ import annotations

import argparse
import hashlib
import math
import pickle
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import quantizers
from cpu_runtimes import NEED_OPENCV_4, RUNTIMES, Job
from subjects import Subject, photographs, relative_error

import netc
import netc.passes

TOLERANCE = 1e-3  # of the largest magnitude in an output, in float32


class Contest(NamedTuple):
    """The fastest of `ours` against the fastest of `peers`."""

    title: str
    ours: tuple[str, ...]
    peers: tuple[str, ...]


CONTESTS = {
    "float32": Contest(
        "float32", ("netc",), ("onnxruntime", "openvino", "opencv5", "opencv4", "mnn")
    ),
    "bfloat16": Contest("No calibration", ("netc", "netc-bfloat16"), ("openvino-defaults",)),
    "int8": Contest(
        "int8", ("netc-int8",), ("openvino-defaults", "openvino-int8", "onnxruntime-int8")
    ),
}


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


def make(file: Path, subject: Subject) -> None:
    """One of the files that the runtimes open, from those beside it."""
    plain, samples = file.with_name("float32.onnx"), file.with_name("samples")
    match file.name:
        case "float32.onnx":
            subject.compile().save(file, force=True)
        case "nncf.xml":
            quantizers.with_nncf(plain, subject.samples(samples), file)
        case "onnxruntime.onnx":
            quantizers.with_onnxruntime(plain, subject.samples(samples), file)
        case "float32.c":
            subject.compile(target="c").save(file, force=True)
        case "bfloat16.c":
            subject.compile(target="c", dtype="bfloat16", float32_io=True).save(file, force=True)
        case "int8.c":
            subject.compile(target="c", dtype="int8", calibrate=samples).save(file, force=True)


def prepare(
    subject: Subject, folder: Path, args: argparse.Namespace
) -> tuple[Job, list[np.ndarray]]:
    """Makes the files that `folder` lacks, and gives the answer that every runtime has to reach."""
    for_samples, for_feeds = photographs(args.photographs)
    if not (folder / "samples").exists():
        subject.save_samples(for_samples, folder / "samples")
    for name in dict.fromkeys(["float32.onnx", *(RUNTIMES[x].file for x in args.runtimes)]):
        file = folder / name
        if not file.exists() or (file.suffix == ".c" and file.stat().st_mtime < last_edit()):
            make(file, subject)
    (feed,) = subject.crops(for_feeds, 1)
    answer, outputs = subject.compile(target="ir", opt=0).run(feed), subject.source.graph.outputs
    layers = [value.node.origin.layer for value in outputs.values()]
    image = feed[subject.input]
    job = Job(subject.prototxt, folder, subject.input, image, list(outputs), layers, args.threads)
    return job, [answer[name] for name in outputs]


def last_edit() -> float:
    """When netc's own source last changed."""
    homes = (Path(package.__file__).parent for package in (netc, netc.passes))
    sources = (path for home in homes for path in home.rglob("*.[chp]*") if path.suffix != ".pyc")
    return max(path.stat().st_mtime for path in sources)


def measure(
    subject: Subject, folder: Path, args: argparse.Namespace
) -> tuple[dict[str, float], dict[str, str]]:
    """The least milliseconds of each runtime that gives the answer, and a remark on each."""
    job, expected = prepare(subject, folder, args)
    with ExitStack() as stack:
        timed, remarks = {}, {}
        for runtime in args.runtimes:
            python = args.opencv4 if runtime in NEED_OPENCV_4 else sys.executable
            worker = Worker(python, runtime, job)
            stack.enter_context(worker.process)
            if worker.answer is None:
                remarks[runtime] = "fails"
            elif RUNTIMES[runtime].is_float32:
                remarks[runtime] = "" if worker.agrees(expected) else "wrong"
            else:
                error = relative_error(worker.answer, expected)
                remarks[runtime] = f" ({error:.1%})" if math.isfinite(error) else "wrong"
            if remarks[runtime] not in ("fails", "wrong"):
                timed[runtime] = worker
        rounds = [{name: x.ask("time") for name, x in timed.items()} for _ in range(args.rounds)]
    return {name: 1000 * min(each[name] for each in rounds) for name in timed}, remarks


def lead(contest: Contest, times: dict[str, float]) -> float:
    ours, peers = ([times[name] for name in side if name in times] for side in contest[1:])
    return min(peers) / min(ours) if ours and peers else math.nan


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="+", type=Subject, metavar="MODEL", help=Subject.__doc__)
    parser.add_argument("--contests", nargs="+", choices=CONTESTS, default=list(CONTESTS))
    parser.add_argument("--skip", nargs="+", choices=RUNTIMES, default=[], metavar="RUNTIME")
    parser.add_argument("--opencv4", help="a Python that has OpenCV 4 and MNN, to time those too")
    parser.add_argument("--photographs", type=Path, help="a folder, in place of the bundled ones")
    parser.add_argument("--keep", type=Path, help="a folder for the builds, to use them again")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=8)
    args = parser.parse_args()
    args.contests = [CONTESTS[name] for name in args.contests]
    wanted = {name for contest in args.contests for name in contest.ours + contest.peers}
    wanted -= {*args.skip, *(() if args.opencv4 else NEED_OPENCV_4)}
    args.runtimes = [name for name in RUNTIMES if name in wanted]
    return args


def main() -> None:
    args = arguments()
    columns = [*args.runtimes, *(f"Lead: {contest.title}" for contest in args.contests)]
    print(f"| Network, ms | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    leads = []
    for subject in args.subjects:
        name = subject.prototxt.stem
        key = hashlib.sha256(f"{subject.text} {args.photographs}".encode()).hexdigest()[:8]
        with TemporaryDirectory() as scratch:
            (folder := (args.keep or Path(scratch)) / f"{name}-{key}").mkdir(
                parents=True, exist_ok=True
            )
            times, remarks = measure(subject, folder, args)
        leads.append([lead(contest, times) for contest in args.contests])
        cells = [
            (f"{times[runtime]:#.3g}".rstrip(".") if runtime in times else "") + remark
            for runtime, remark in remarks.items()
        ]
        print(f"| {name} | {' | '.join(cells + [f'{x:.2f}x' for x in leads[-1]])} |", flush=True)
    means = (f"{statistics.geometric_mean(column):.2f}x" for column in zip(*leads, strict=True))
    print(f"| Geometric mean |{' |' * len(args.runtimes)} {' | '.join(means)} |")


if __name__ == "__main__":
    main()
