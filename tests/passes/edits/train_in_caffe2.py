"""Trains the nets in a folder on one batch in real Caffe2, and prints the loss of each step."""

import sys
from pathlib import Path

import numpy as np
from caffe2.proto import caffe2_pb2
from caffe2.python import core, workspace

folder = Path(sys.argv[1])
init, predict = (
    caffe2_pb2.NetDef.FromString((folder / f"{name}_net.pb").read_bytes())
    for name in ("init", "predict")
)
workspace.RunNetOnce(init)
for name, values in np.load(folder / "batch.npz").items():
    workspace.FeedBlob(name, values)
net = core.Net(predict)
gradients = net.AddGradientOperators(["loss"])
weights = [name for name in predict.external_input[2:] if name in gradients]
for _ in range(60):
    workspace.RunNetOnce(net)
    print(workspace.FetchBlob("loss"))
    for name in weights:
        step = workspace.FetchBlob(gradients[name])
        workspace.FeedBlob(name, workspace.FetchBlob(name) - 0.05 * step)
