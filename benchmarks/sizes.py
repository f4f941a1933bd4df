"""Times netc's C at several shapes of one model, and gives what a pixel costs in each.

    python benchmarks/sizes.py det1.prototxt 1,3,120,160 1,3,648,1152

The second column of figures is the same build without chains, which keep tensors in the cache.
"""

from __future__ import annotations

import argparse
import math
import time
from unittest.mock import patch

import numpy as np

import netc
from netc.targets.c import chains


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model")
    parser.add_argument("shapes", nargs="+", metavar="N,C,H,W")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=20)
    args = parser.parse_args()
    shapes = [tuple(map(int, shape.split(","))) for shape in args.shapes]
    axes = zip("NCHW", zip(*shapes, strict=True), strict=True)
    free = tuple(sizes[0] if len(set(sizes)) == 1 else axis for axis, sizes in axes)
    (name,) = netc.compile(args.model, target="ir", opt=0).inputs
    compiled = netc.compile(args.model, target="c", opt=2, input_shapes={name: free})
    nets = [compiled.load(threads=args.threads)]
    with patch.object(chains, "LARGE_BYTES", 2**60):
        nets.append(compiled.load(threads=args.threads))

    clock = time.thread_time if args.threads == 1 else time.perf_counter
    inputs = [np.random.default_rng(0).uniform(-1, 1, x).astype(np.float32) for x in shapes]
    seconds = np.empty((args.rounds, len(shapes), len(nets)))
    for trial, i, j in np.ndindex(seconds.shape):
        for _ in range(3 if i == 0 else 1):  # the small one has to get back into the cache
            start = clock()
            nets[j]({name: inputs[i]})
            seconds[trial, i, j] = clock() - start
    usual = np.percentile(seconds, 25, axis=0)
    costs = usual / [[math.prod(shape)] for shape in shapes]
    print("| Shape | ms | A pixel, over the first shape's | Without chains |\n|---|--:|--:|--:|")
    for shape, (ms, _), (ours, plain) in zip(
        args.shapes, 1e3 * usual, costs / costs[0], strict=True
    ):
        print(f"| {shape} | {ms:.3g} | {ours:.2f}x | {plain:.2f}x |")


if __name__ == "__main__":
    main()
