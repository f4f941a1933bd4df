"""Times `netc.dnn` beside OpenCV 4's `cv2.dnn`, with the same calls on the same Caffe files.

Both run at batch 1, taking turns, after their results are found to agree. The first call, in which
netc compiles, is timed apart. It needs onnxruntime and `opencv-python-headless<5`, and each
prototxt needs its caffemodel beside it.
"""

from __future__ import annotations

import argparse
import statistics
import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime

import netc
from netc import dnn


def timed_call(net: Any, image: np.ndarray) -> tuple[float, np.ndarray]:
    start = time.perf_counter()
    net.setInput(image)
    result = net.forward()
    return time.perf_counter() - start, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prototxts", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    cv2.setNumThreads(args.threads)  # `netc.dnn` follows it

    print(f"OpenCV {cv2.__version__}, onnxruntime {onnxruntime.__version__}\n")
    print("| Network | OpenCV 4, ms | netc.dnn, ms | Speed-up | netc's first call, s |")
    print("|---|--:|--:|--:|--:|")
    ratios = []
    for prototxt in args.prototxts:
        ((_, *item),) = netc.compile(prototxt, target="ir", opt=0).inputs.values()
        image = np.random.default_rng(0).normal(size=(1, *item)).astype(np.float32)
        files = str(prototxt), str(prototxt.with_suffix(".caffemodel"))
        nets = [module.readNetFromCaffe(*files) for module in (cv2.dnn, dnn)]
        (_, theirs), (first, ours) = (timed_call(net, image) for net in nets)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3 * np.abs(theirs).max())
        rounds = [[timed_call(net, image)[0] for net in nets] for _ in range(args.rounds)]
        before, after = 1000 * np.median(rounds, axis=0)
        ratios.append(before / after)
        figures = f"{before:.1f} | {after:.1f} | {ratios[-1]:.2f}x | {first:.1f}"
        print(f"| {prototxt.stem} | {figures} |", flush=True)
    print(f"| geometric mean | | | {statistics.geometric_mean(ratios):.2f}x | |")


if __name__ == "__main__":
    main()
