"""Saves every blob that real Caffe computes for a network, as a dump that `--against` reads.

    "$CAFFE_PYTHON" golden/record_caffe.py golden/NAME/net.prototxt dump.npz

It needs pycaffe, and not netc. Where no caffemodel lies beside the prototxt, Caffe first saves one
with seeded weights. Inputs are uniform in [-1, 1], unless the prototxt has a comment such as
`# input label: 0..9`, which asks for whole numbers.
"""

import os
import re
import sys
from pathlib import Path

os.environ.setdefault("GLOG_minloglevel", "2")

import caffe
import numpy as np


def draw_weights(net, random):
    """Keeps the activations near 1, and leaves no parameter at a value that would hide a fault."""
    for layer in net.layers:
        for index, blob in enumerate(layer.blobs):
            if layer.type == "BatchNorm" and index:  # the variance, and the factor on both sums
                low, high = 1.5, 3
            elif layer.type == "Scale" and not index:
                low, high = 0.5, 1.5
            else:
                high = np.sqrt(6 / blob.data[0].size) if blob.data.ndim > 1 else 0.4
                low = -high
            blob.data[...] = random.uniform(low, high, blob.data.shape)


def draw_inputs(net, text, random):
    limits = dict(re.findall(r"^# input (.+): 0\.\.(\d+)$", text, re.MULTILINE))
    for name in net.inputs:
        data = net.blobs[name].data
        if name in limits:
            data[...] = random.randint(int(limits[name]) + 1, size=data.shape)
        else:
            data[...] = random.uniform(-1, 1, data.shape)


def main(prototxt, dump):
    weights = prototxt.with_suffix(".caffemodel")
    net = caffe.Net(str(prototxt), caffe.TEST)
    if not weights.exists():
        draw_weights(net, np.random.RandomState(0))
        net.save(str(weights))
    net.copy_from(str(weights))
    draw_inputs(net, prototxt.read_text(encoding="utf-8"), np.random.RandomState(1))
    net.forward()
    np.savez(dump, **{f"data:{name}": blob.data for name, blob in net.blobs.items()})


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
