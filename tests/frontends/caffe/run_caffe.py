"""Runs prototxts in real Caffe: `"$CAFFE_PYTHON" run_caffe.py NAME.prototxt ...`.

Beside each it writes NAME.caffemodel, drawn by the fillers, and NAME.npz with the keys `in:BLOB`
and `out:BLOB`. Caffe refuses a net by aborting, so each runs in a child process.
"""

import os
import sys
from pathlib import Path

os.environ.setdefault("GLOG_minloglevel", "2")

import caffe
import numpy as np


def draw(name, shape, random):
    if name.startswith("index"):
        return random.randint(3, size=shape)
    return random.randint(2, size=shape) if name.startswith("flag") else random.normal(size=shape)


def record(prototxt):
    caffe.set_random_seed(0)
    net, random, arrays = caffe.Net(str(prototxt), caffe.TEST), np.random.RandomState(0), {}
    net.save(str(prototxt.with_suffix(".caffemodel")))
    for name in net.inputs:
        blob = net.blobs[name].data
        blob[...] = draw(name, blob.shape, random)
        arrays[f"in:{name}"] = blob.copy()
    arrays.update((f"out:{name}", values) for name, values in sorted(net.forward().items()))
    np.savez_compressed(prototxt.with_suffix(".npz"), **arrays)


for path in sys.argv[1:]:
    if not os.fork():
        record(Path(path))
        os._exit(0)
    if os.wait()[1]:
        print(f"Caffe refuses {path}", file=sys.stderr, flush=True)
