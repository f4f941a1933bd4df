"""Times netc's C as WebAssembly beside onnxruntime-web, in Node on one thread, at batch 1.

They take turns in one process, and both must first give the answer of netc's NumPy interpreter.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from subjects import Subject

TOLERANCE = 1e-3  # of the largest magnitude in an output
BUILD = [
    *(sys.executable, "-m", "ziglang", "cc", "-target", "wasm32-wasi", "-O2", "-msimd128", "-s"),
    "-mexec-model=reactor",
    *(f"-Wl,--export={name}" for name in ("model_open_memory", "model_run", "malloc")),
]


def measure(subject: Subject, folder: Path, args: argparse.Namespace) -> dict[str, float]:
    """The least CPU milliseconds of each runtime."""
    subject.compile().save(folder / "model.onnx")
    subject.compile(target="c").save(folder / "model.c")
    subprocess.run([*BUILD, "model.c", "-o", "model.wasm"], cwd=folder, check=True)
    image = np.random.default_rng(0).uniform(-1, 1, subject.shape).astype(np.float32)
    image.tofile(folder / "input.bin")
    expected = subject.compile(target="ir", opt=0).run({subject.input: image})
    job = {"input": subject.input, "shape": subject.shape, "outputs": list(expected)}
    job |= {"modules": f"{args.modules.absolute()}/", "rounds": args.rounds}
    script = Path(__file__).with_suffix(".mjs").absolute()
    # Without its baseline compiler, V8 runs only optimised code.
    command = ["node", "--no-liftoff", script, json.dumps(job)]
    results = json.loads(subprocess.check_output(command, cwd=folder))
    for runtime, result in results.items():
        for got, want in zip(result["outputs"], expected.values(), strict=True):
            if not np.abs(got - want.ravel()).max() <= TOLERANCE * np.abs(want).max():
                raise SystemExit(f"{runtime} is wrong on {subject.text}")
    return {runtime: result["milliseconds"] for runtime, result in results.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Subject, help=Subject.__doc__)
    parser.add_argument(
        "--modules", type=Path, default=Path(), help="where `npm install onnxruntime-web` was run"
    )
    parser.add_argument("--rounds", type=int, default=10)
    args = parser.parse_args()
    print("| Network, ms | netc | onnxruntime-web | Lead |\n|---|--:|--:|--:|")
    for subject in args.models:
        with TemporaryDirectory() as folder:
            ours, theirs = measure(subject, Path(folder), args).values()
        cells = subject.prototxt.stem, f"{ours:#.3g}", f"{theirs:#.3g}", f"{theirs / ours:.2f}x"
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
