"""Compares the error of netc's int8 with that of NNCF's and of onnxruntime's.

Each is calibrated on 24 crops of photographs, and judged on 46 crops of other photographs by the
relative L2 distance of its worst output from float32. docs/benchmarks.md has the command.
"""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import quantizers
from subjects import Subject, photographs, relative_error

from netc.targets.c.native import BuiltNet
from netc.targets.onnx.session import open_session

Run = Callable[[Mapping[str, np.ndarray]], Sequence[np.ndarray]]
JUDGED_ON = 46


def in_onnxruntime(path: Path) -> Run:
    session = open_session(path, threads=1)
    return lambda feed: session.run(None, feed)


def in_openvino(path: Path) -> Run:
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    model = openvino.Core().compile_model(path, "CPU", settings)
    return lambda feed: model(dict(feed)).to_tuple()


def in_c(path: Path) -> Run:
    net = BuiltNet(path)
    return lambda feed: list(net(feed).values())


def measure(subject: Subject, pictures: Path | None, folder: Path) -> list[float]:
    """The errors of NNCF, of onnxruntime, of netc's C and of its ONNX in both runtimes."""
    for_samples, for_feeds = photographs(pictures)
    subject.save_samples(for_samples, samples := folder / "samples")
    subject.compile().save(plain := folder / "float32.onnx")
    quantizers.with_nncf(plain, subject.samples(samples), folder / "nncf.xml")
    quantizers.with_onnxruntime(plain, subject.samples(samples), folder / "onnxruntime.onnx")
    for target in ("c", "onnx"):
        compiled = subject.compile(target=target, dtype="int8", calibrate=samples)
        compiled.save(folder / f"int8.{target}")
    feeds = list(subject.crops(for_feeds, JUDGED_ON))

    def outputs(run: Run) -> list[np.ndarray]:
        return [np.stack(results) for results in zip(*map(run, feeds), strict=True)]

    runs = (
        in_openvino(folder / "nncf.xml"),
        in_onnxruntime(folder / "onnxruntime.onnx"),
        in_c(folder / "int8.c"),
        in_onnxruntime(folder / "int8.onnx"),
        in_openvino(folder / "int8.onnx"),
    )
    expected = outputs(in_onnxruntime(plain))
    return [relative_error(outputs(run), expected) for run in runs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="+", type=Subject, metavar="MODEL", help=Subject.__doc__)
    parser.add_argument("--photographs", type=Path, help="a folder, in place of the bundled ones")
    args = parser.parse_args()

    columns = ("NNCF", "onnxruntime", "netc's C", "netc's ONNX in onnxruntime", "in OpenVINO")
    print(f"| Network | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    shares = []
    for subject in args.subjects:
        with TemporaryDirectory() as folder:
            errors = measure(subject, args.photographs, Path(folder))
        shares.append([error / min(errors[:2]) for error in errors[2:]])
        print(f"| {subject.prototxt.stem} | {' | '.join(f'{x:.3f}' for x in errors)} |", flush=True)
    means = (f"{statistics.geometric_mean(column):.2f}" for column in zip(*shares, strict=True))
    print(f"| Share of the better peer's, geometric mean | | | {' | '.join(means)} |")


if __name__ == "__main__":
    main()
