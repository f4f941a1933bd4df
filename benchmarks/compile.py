"""Times `netc -O2 --target=onnx` as a whole process, beside the least that any converter must do.

That floor is a Python process that imports onnx and copies the caffemodel. Each prototxt needs its
caffemodel beside it. Last, a generated network is compiled at two depths. Linux only.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

FLOOR = "import onnx, shutil, sys; shutil.copyfile(*sys.argv[1:])"
DEPTHS = (2_000, 20_000)
MB = 1e6

# Five layers, the last four in place.
BLOCK = """
layer {{ name: "conv{n}" type: "Convolution" bottom: "x{n}" top: "x{next}"
  convolution_param {{ num_output: 4 kernel_size: 3 pad: 1 weight_filler {{ type: "xavier" }} }} }}
layer {{ name: "norm{n}" type: "BatchNorm" bottom: "x{next}" top: "x{next}" }}
layer {{ name: "scale{n}" type: "Scale" bottom: "x{next}" top: "x{next}" }}
layer {{ name: "relu{n}" type: "ReLU" bottom: "x{next}" top: "x{next}" }}
layer {{ name: "drop{n}" type: "Dropout" bottom: "x{next}" top: "x{next}" }}
"""


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


def cost(words: list[str | Path], output: Path) -> Cost:
    output.unlink(missing_ok=True)
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *words, output], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{process.args} failed")
    return Cost(time.perf_counter() - start, usage.ru_maxrss * 1024)


def side_by_side(commands: list[list[str | Path]], folder: Path, rounds: int) -> list[Cost]:
    """The median time and the highest peak of each command. The first round only warms up."""
    runs = [[cost(words, folder / "out") for words in commands] for _ in range(rounds + 1)][1:]
    return [
        Cost(statistics.median(run.seconds for run in each), max(run.peak_bytes for run in each))
        for each in zip(*runs, strict=True)
    ]


def netc(prototxt: Path, *flags: str) -> list[str | Path]:
    return ["-m", "netc", prototxt, *flags, "-O2", "--target=onnx", "-o"]


def deep_network(layers: int, folder: Path) -> Path:
    path = folder / f"deep{layers}.prototxt"
    blocks = (BLOCK.format(n=n, next=n + 1) for n in range(layers // 5))
    path.write_text('input: "x0" input_shape { dim: [1, 4, 8, 8] }' + "".join(blocks))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prototxts", nargs="*", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()

    print("| Network | Weights, MB | Floor, s | netc, s | Ratio | Peak, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    with TemporaryDirectory() as name:
        folder = Path(name)
        for prototxt in args.prototxts:
            weights = prototxt.with_suffix(".caffemodel")
            commands = [["-c", FLOOR, weights], netc(prototxt)]
            floor, ours = side_by_side(commands, folder, args.rounds)
            print(
                f"| {prototxt.stem} | {weights.stat().st_size / MB:.0f} | {floor.seconds:.2f} "
                f"| {ours.seconds:.2f} | {ours.seconds / floor.seconds:.2f}x "
                f"| {ours.peak_bytes / MB:.0f} |",
                flush=True,
            )
        untrained = "--allow-missing-weights"  # a caffemodel in this folder may have a `conv1` too
        commands = [netc(deep_network(layers, folder), untrained) for layers in DEPTHS]
        short, long = (each.seconds for each in side_by_side(commands, folder, args.rounds))
        print(
            f"\n{DEPTHS[0]:,} layers take {short:.2f} s and {DEPTHS[1]:,} take {long:.2f} s: "
            f"{long / short:.1f}x"
        )


if __name__ == "__main__":
    main()
