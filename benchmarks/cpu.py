"""Times netc's -O2 ONNX in onnxruntime beside OpenCV 4's dnn on the Caffe files.

Both run at batch 1 on one thread, taking turns, after their results are found to agree. It needs
onnxruntime and `opencv-python-headless<5`, and each prototxt needs its caffemodel beside it.
"""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import onnxruntime

import netc


def runners(prototxt: Path) -> list[Callable[[], np.ndarray]]:
    """OpenCV's forward pass and netc's, on one input."""
    ((name, (_, *item)),) = netc.compile(prototxt, target="ir", opt=0).inputs.items()
    compiled = netc.compile(prototxt, opt=2, input_shapes={name: (1, *item)})
    image = np.random.default_rng(0).normal(size=(1, *item)).astype(np.float32)

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    with TemporaryDirectory() as folder:
        (path,) = compiled.save(Path(folder, "model.onnx"))
        session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])

    cv2.setNumThreads(1)
    net = cv2.dnn.readNetFromCaffe(str(prototxt), str(prototxt.with_suffix(".caffemodel")))

    def opencv() -> np.ndarray:
        net.setInput(image)
        return net.forward()

    return [opencv, lambda: session.run(None, {name: image})[-1]]


def milliseconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prototxts", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=50)
    args = parser.parse_args()

    print(f"OpenCV {cv2.__version__}, onnxruntime {onnxruntime.__version__}\n")
    print("| Network | OpenCV 4, ms | netc, ms | Speed-up |\n|---|--:|--:|--:|")
    ratios = []
    for prototxt in args.prototxts:
        both = runners(prototxt)
        theirs, ours = (run().ravel() for run in both)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3 * np.abs(theirs).max())
        rounds = [[milliseconds(run) for run in both] for _ in range(args.rounds)]
        before, after = np.median(rounds, axis=0)
        ratios.append(before / after)
        print(f"| {prototxt.stem} | {before:.1f} | {after:.1f} | {ratios[-1]:.2f}x |", flush=True)
    print(f"| geometric mean | | | {statistics.geometric_mean(ratios):.2f}x |")


if __name__ == "__main__":
    main()
