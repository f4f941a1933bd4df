"""A program for OpenCV 4: `python program.py MODULE JOBS.json RESULTS.npz`.

MODULE is `cv2.dnn` or `netc.dnn`. A job names its `files`, the `shapes` to feed, and perhaps the
`blobs` to set and how many layers to step over as it asks for `every` so many.
"""

import importlib
import json
import sys
from pathlib import Path

import numpy as np


def observe(dnn, job):
    net = dnn.readNet(*job["files"])
    net.setPreferableBackend(dnn.DNN_BACKEND_OPENCV)
    net.setPreferableTarget(dnn.DNN_TARGET_CPU)
    net.enableFusion(False)  # or OpenCV may give a layer with the next ones already folded in
    random, names = np.random.RandomState(0), net.getLayerNames()
    yield "names", names
    yield "ids", [net.getLayerId(name) for name in (*names, "_input", "no such layer")]
    yield "types", [net.getLayer(name).type for name in names]
    yield "ends", net.getUnconnectedOutLayers()
    yield "end names", net.getUnconnectedOutLayersNames()
    for name in names:
        for index, blob in enumerate(net.getLayer(net.getLayerId(name)).blobs):
            yield f"blob {index} of {name}", blob.copy()
    for name, shapes in job.get("blobs", {}).items():
        net.getLayer(net.getLayerId(name)).blobs = [random.rand(*s).astype("f") for s in shapes]
    for shape in job["shapes"]:
        image = random.rand(*shape).astype("f")
        for name in ("", *names[:: job.get("every", 1)]):
            net.setInput(image, "", job.get("scale", 1.0), (0.5, 0.25))
            yield f"`{name}` at {shape}", net.forward(name).copy()
        net.setInput(image)
        for index, output in enumerate(net.forward(net.getUnconnectedOutLayersNames())):
            yield f"end {index} at {shape}", output.copy()
    total, by_layer = net.getPerfProfile()
    yield "profile", [total > 0, by_layer.size]


def observe_all(dnn, jobs):
    return {
        f"{name}: {what}": np.array(value)
        for name, job in jobs.items()
        for what, value in observe(dnn, job)
    }


if __name__ == "__main__":
    module, jobs, results = sys.argv[1:]
    np.savez(
        results, **observe_all(importlib.import_module(module), json.loads(Path(jobs).read_text()))
    )
