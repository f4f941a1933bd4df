"""A second program for OpenCV 4, of the calls that only `netc.dnn.install()` makes reach netc.

`python calls.py JOBS.json RESULTS.npz` runs it, as does `python -m netc.dnn calls.py ...`.
JOBS has the files of each net.
"""

import json
import sys
from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np

FRAME = np.random.RandomState(0).randint(0, 256, (6, 8, 3)).astype("u1").repeat(9, 0).repeat(9, 1)


class CentredCrop:
    made: ClassVar = []

    def __init__(self, params, blobs):
        self.made.append(f"{[params[name] for name in ('axis', 'offset', 'by')]} {len(blobs)}")

    def getMemoryShapes(self, inputs):
        (batch, channels, height, width), (*_, self.height, self.width) = inputs
        self.top, self.left = (height - self.height) // 2, (width - self.width) // 2
        return [[batch, channels, self.height, self.width]]

    def forward(self, inputs):
        return [inputs[0][:, :, self.top :, self.left :][:, :, : self.height, : self.width]]


def blob(*size):
    return cv2.dnn.blobFromImage(FRAME, 1 / 255, size)


def custom_layer(files):
    cv2.dnn_registerLayer("Crop", CentredCrop)
    net = cv2.dnn.readNet(*files["edges"])
    for size in ((16, 16), (22, 12)):
        net.setInput(blob(*size))
        yield size, net.forward()
    cv2.dnn_unregisterLayer("Crop")
    yield "params", CentredCrop.made


def forms(files):
    text, weights = (np.fromfile(path, np.uint8) for path in files["branches"])
    net = cv2.dnn.readNet(framework="caffe", bufferModel=weights, bufferConfig=text)
    yield (
        "kinds",
        [isinstance(net, cv2.dnn.Net), isinstance(net, cv2.dnn_Net), cv2.dnn.Net().empty()],
    )
    net.setInputsNames(["x"])
    yield "inputs", [net.getLayer(0).outputNameToIndex(name) for name in ("x", "data")]
    net.setInput(cv2.UMat(blob(9, 9)), "x", None, None)
    yield "none", net.forward(None)
    yield "keyword", net.forward(outputName="pool")
    yield "tops", net.forward(None, "halves")
    yield "tops by keyword", net.forward(outputBlobs=[], outputName="halves")
    yield "of the last", net.forward(None, None)
    yield "list", net.forward(outBlobNames=["halves", "relu_1"])
    yield "umat", [type(top).__name__ for top in net.forward([cv2.UMat()], "halves")]
    net.getLayer("conv").blobs[0][:] = net.getParam("conv", 1)[:] = 0  # these are copies
    net.setInput(blob(9, 9) + 1)
    yield "after scribbling", net.forward("conv")
    net.setParam(layerName="conv", numParam=1, blob=np.ones((4, 1), "f"))
    yield "param", net.getParam(layerName="conv", numParam=1)
    for call in (
        lambda: net.getParam("conv", 2),
        lambda: net.forward("absent"),
        lambda: net.forward(3),
    ):
        try:
            call()
        except cv2.error:
            yield f"refusal {call.__code__.co_consts}", True


def costs(files):
    for name, shape in (("assorted", (2, 3, 12, 10)), ("detector", (2, 3, 16, 16))):
        net = cv2.dnn.readNetFromCaffe(*files[name])
        ids, *sides = net.getLayersShapes(shape)
        yield f"{name} shapes", [str([x.tolist() for x in each]) for side in sides for each in side]
        yield f"{name} flops", [*(net.getFLOPS(int(i), shape) for i in ids), net.getFLOPS([shape])]
        yield f"{name} memory", net.getMemoryConsumption(shape)


def detections(model, *thresholds):
    found = model.detect(FRAME, *thresholds)
    return zip(("classes", "scores", "boxes"), found, strict=True)


def models(files):
    model = cv2.dnn_DetectionModel(*files["detector"][::-1])
    model.setInputScale((1 / 127,)).setInputMean((127, 127, 127)).setInputSwapRB(True)
    yield from detections(model, 0.65)
    yield "nothing", [len(each) for each in model.detect(FRAME, 2)]
    model.setInputParams(1 / 255, (24, 20), 30, crop=True)
    yield "rows", model.predict(FRAME)

    net = cv2.dnn.readNetFromCaffe(*files["assorted"])
    model = cv2.dnn.ClassificationModel(net)
    model.setInputScale((0.01, 0.02, 0.03))
    yield "class", model.classify(FRAME)
    yield "with softmax", model.setEnableSoftmaxPostProcessing(True).classify(FRAME)
    segmenter, finder = cv2.dnn.SegmentationModel(net), cv2.dnn_KeypointsModel(network=net)
    for model in (segmenter, finder):
        model.setInputSize(width=20, height=14).setOutputNames(["conv"])
    yield "mask", segmenter.segment(FRAME)
    yield "points", finder.estimate(FRAME, 150)


def yolo(files):
    net = cv2.dnn.readNetFromDarknet(*files["yolo"])
    yield "names", net.getLayerNames()
    for batch in (1, 2):
        net.setInput(blob(32, 24).repeat(batch, 0))
        yield f"rows of {batch}", net.forward(net.getUnconnectedOutLayersNames())
    model = cv2.dnn.DetectionModel(net)
    model.setInputParams(size=(32, 24), scale=1 / 255)
    for across in (False, True):
        model.setNmsAcrossClasses(across)
        yield from ((f"{what} {across}", x) for what, x in detections(model, 0.15, 0.1))
    yield from detections(model, 0.3)


if __name__ == "__main__":
    jobs = json.loads(Path(sys.argv[1]).read_text())
    seen = {
        f"{scenario.__name__}: {what}": np.array(value)
        for scenario in (custom_layer, forms, costs, models, yolo)
        for what, value in scenario(jobs)
    }
    np.savez(sys.argv[2], **seen)
