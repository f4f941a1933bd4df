"""Builds a net with Caffe2's model helpers, and saves what `mobile_exporter` makes of it."""

import sys
from pathlib import Path

import numpy as np
from caffe2.python import brew, model_helper, workspace
from caffe2.python.predictor import mobile_exporter

folder, order = Path(sys.argv[1]), sys.argv[2]
model = model_helper.ModelHelper(name="net", arg_scope={"order": order})
x = brew.conv(model, "data", "conv", 4, 4, 3, pad=1)
x = brew.spatial_bn(model, x, "norm", 4, is_test=True)
x = brew.lrn(model, brew.sum(model, [x, "residual"], "sum"), "lrn", size=3, alpha=0.5, beta=0.75)
x = brew.concat(model, [brew.relu(model, x, "relu"), x], "both")
x = brew.dropout(model, brew.max_pool(model, x, "pool", kernel=2, stride=2), "drop", is_test=1)
x = brew.fc(model, x, "out", 32, 5)
brew.relu(model, x, x)

workspace.RunNetOnce(model.param_init_net)
init, predict = mobile_exporter.Export(workspace, model.net, model.GetAllParams())
(folder / "exec_net.pb").write_bytes(init.SerializeToString())
(folder / "predict_net.pb").write_bytes(predict.SerializeToString())
inputs = {name: np.random.randn(2, 4, 4, 4).astype(np.float32) for name in ("data", "residual")}
for name, values in inputs.items():
    workspace.FeedBlob(name, values)
workspace.RunNetOnce(predict)
np.savez(folder / "run.npz", out=workspace.FetchBlob("out"), **inputs)
