"""The other end of external.py. It runs in the Python of Caffe or Caffe2, without netc."""

import json
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np


def caffe(model: Path, inputs: Any, outputs: Any) -> Any:
    os.environ["GLOG_minloglevel"] = "2"  # noqa: SIM112
    module = import_module("caffe")
    net = module.Net(str(model), module.TEST, weights=str(model.with_suffix(".caffemodel")))
    for name, array in inputs:
        net.blobs[name].reshape(*array.shape)
        net.blobs[name].data[...] = array
    net.forward()
    return [net.blobs[name].data.copy() for name in outputs]


def caffe2(model: Path, inputs: Any, outputs: Any) -> Any:
    workspace = import_module("caffe2.python.workspace")
    workspace.ResetWorkspace()
    workspace.C.run_net_once((model / "init_net.pb").read_bytes())
    for name, array in inputs:
        workspace.FeedBlob(name, array)
    workspace.C.run_net_once((model / "predict_net.pb").read_bytes())
    return [workspace.FetchBlob(name) for name in outputs]


def serve(run: Any) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what the framework prints is not a reply
    for line in sys.stdin:
        request, fault = json.loads(line), ""
        try:
            with np.load(request["given"]) as given:
                inputs = [(name, given[f"arr_{i}"]) for i, name in enumerate(request["inputs"])]
            np.savez(request["found"], *run(Path(request["model"]), inputs, request["outputs"]))
        except Exception as failure:
            fault = " ".join(f"{type(failure).__name__}: {failure}".split())[:400]
        print(json.dumps(fault), file=replies, flush=True)


if __name__ == "__main__":
    del sys.path[0]  # this folder has packages named like both frameworks
    serve({"caffe": caffe, "caffe2": caffe2}[sys.argv[1]])
