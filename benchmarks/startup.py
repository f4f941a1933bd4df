"""The time from the start of a process to a model's first result, and the process's peak memory.

netc's C is a program of its own. onnxruntime runs in Python, so a floor shows what Python and NumPy
take by themselves. It also gives the time that the C takes to compile, and the program's size.
"""

from __future__ import annotations

import argparse
import math
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import netc

MAIN = """
#include "model.h"
static float pixels[{count}];
int main(void) {{
    model_tensor image = {{pixels, {rank}, (int64_t[]){{{shape}}}}}, outputs[model_output_count];
    model_net *net;
    for (int i = 0; i < {count}; i++) pixels[i] = 1;
    return model_open(&net, "model.weights", 1) || model_run(net, &image, outputs);
}}
"""
FLOOR = "import numpy; image = numpy.ones([{shape}], 'f')"
ONNXRUNTIME = f"""{FLOOR}
import onnxruntime
settings = onnxruntime.SessionOptions()
settings.intra_op_num_threads = 1
session = onnxruntime.InferenceSession("model.onnx", settings)
session.run(None, {{{{session.get_inputs()[0].name: image}}}})
"""


def measure(folder: Path, *command: str) -> tuple[float, int]:
    """Seconds and peak kB. GNU time starts it, since a child of ours would count our memory."""
    start = time.perf_counter()
    timed = ["time", "--format=%M", *command]
    done = subprocess.run(timed, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start, int(done.stderr.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prototxt", type=Path, help="with its caffemodel beside it")
    parser.add_argument("--rounds", type=int, default=10)
    args = parser.parse_args()

    with TemporaryDirectory() as name:
        folder = Path(name)
        for target in ("c", "onnx"):
            compiled = netc.compile(args.prototxt, target=target, opt=2)
            compiled.save(folder / f"model.{target}")
        (dims,) = compiled.inputs.values()
        sizes = {"shape": ", ".join(map(str, dims)), "rank": len(dims), "count": math.prod(dims)}
        (folder / "main.c").write_text(MAIN.format(**sizes))
        seconds, _ = measure(folder, "cc", "-O2", "main.c", "model.c", "-lm", "-pthread", "-s")
        print(f"Compiles in {seconds:.1f} s, to {(folder / 'a.out').stat().st_size // 1000} kB.\n")

        programs = {
            "netc's C": ["./a.out"],
            "onnxruntime in Python": [sys.executable, "-c", ONNXRUNTIME.format(**sizes)],
            "Python and NumPy alone": [sys.executable, "-c", FLOOR.format(**sizes)],
        }
        rounds = [[measure(folder, *x) for x in programs.values()] for _ in range(args.rounds)]
        print("| Process | First result, ms | Peak, MB |\n|---|--:|--:|")
        for program, results in zip(programs, zip(*rounds, strict=True), strict=True):
            seconds, peak = min(results)
            print(f"| {program} | {1000 * seconds:.0f} | {peak * 1024 / 1e6:.0f} |")


if __name__ == "__main__":
    main()
