"""`"$CAFFE_PYTHON" caffe_reads_dump.py PROTOTXT PREFIX NET_FILE`.

Runs the net in real Caffe on the dump's own inputs and weights. Fails unless it finds there every
one of its blobs and diffs, and in NET_FILE its layers and the diffs of its parameters.
"""

import os
import sys
from pathlib import Path

os.environ.setdefault("GLOG_minloglevel", "2")

import caffe
import numpy as np
from caffe.proto import caffe_pb2

prototxt, prefix, net_file = sys.argv[1:]


def saved(name):
    return caffe_pb2.BlobProto.FromString(Path(prefix + name.replace("/", "%2F")).read_bytes())


def compare(what, proto, blob):
    assert list(proto.shape.dim) == list(blob.shape), what
    for got, own in ((proto.data, blob.data), (proto.diff, blob.diff)):
        tolerance = 1e-4 * max(np.abs(own).max(), 1e-3)
        np.testing.assert_allclose(got, own.ravel(), rtol=0, atol=tolerance, err_msg=what)


net = caffe.Net(prototxt, caffe.TEST)
net.copy_from(net_file)
for name in net.inputs:
    net.blobs[name].data[...] = caffe.io.blobproto_to_array(saved(name))
net.clear_param_diffs()  # loading the file loaded its diffs too
net.forward()
net.backward()
for name, blob in net.blobs.items():
    compare(name, saved(name), blob)

dumped = caffe_pb2.NetParameter.FromString(Path(net_file).read_bytes())
assert [layer.name for layer in dumped.layer] == list(net._layer_names)
for layer, own in zip(dumped.layer, net.layers):  # noqa: B905 (Caffe's Python is older)
    wiring = own.type, net.bottom_names[layer.name], net.top_names[layer.name], len(own.blobs)
    assert (layer.type, layer.bottom, layer.top, len(layer.blobs)) == wiring, layer.name
    for index, blob in enumerate(own.blobs):
        compare(f"{layer.name}:{index}", layer.blobs[index], blob)
print(len(net.blobs))
