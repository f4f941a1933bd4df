"""OpenCV 4's `cv2.dnn` for Caffe, Darknet and Torch7 models. docs/opencv.md describes it.

Whatever else a program asks of this module, such as `blobFromImage`, is OpenCV's own.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

from netc.support import extras
from netc.tools.dnn import custom, opencv
from netc.tools.dnn.layer import Layer
from netc.tools.dnn.models import (
    ClassificationModel,
    DetectionModel,
    KeypointsModel,
    Model,
    SegmentationModel,
)
from netc.tools.dnn.net import Net
from netc.tools.dnn.reading import (
    readNet,
    readNetFromCaffe,
    readNetFromDarknet,
    readNetFromTorch,
    readTorchBlob,
)
from netc.tools.standin import source

__all__ = [
    "ClassificationModel",
    "DetectionModel",
    "KeypointsModel",
    "Layer",
    "Model",
    "Net",
    "SegmentationModel",
    "install",
    "readNet",
    "readNetFromCaffe",
    "readNetFromDarknet",
    "readNetFromTorch",
    "readTorchBlob",
    "registerLayer",
    "unregisterLayer",
]

# OpenCV 4's numbers. OpenCV 5 has dropped some, and a program may have no OpenCV at all.
DNN_BACKEND_DEFAULT, DNN_BACKEND_HALIDE, DNN_BACKEND_INFERENCE_ENGINE = 0, 1, 2
DNN_BACKEND_OPENCV, DNN_BACKEND_VKCOM, DNN_BACKEND_CUDA = 3, 4, 5
DNN_TARGET_CPU, DNN_TARGET_OPENCL, DNN_TARGET_OPENCL_FP16, DNN_TARGET_MYRIAD = 0, 1, 2, 3
DNN_TARGET_VULKAN, DNN_TARGET_FPGA, DNN_TARGET_CUDA, DNN_TARGET_CUDA_FP16 = 4, 5, 6, 7
DNN_LAYOUT_UNKNOWN, DNN_LAYOUT_ND, DNN_LAYOUT_NCHW, DNN_LAYOUT_NCDHW = 0, 1, 2, 3
DNN_LAYOUT_NHWC, DNN_LAYOUT_NDHWC, DNN_LAYOUT_PLANAR = 4, 5, 6


def registerLayer(type: str, *layer_class: Callable[..., Any], **named: Callable[..., Any]) -> None:
    """Makes a class the layer of this type, in place of any other. OpenCV's keyword is `class`."""
    (given,) = *layer_class, *named.values()
    custom.registered.setdefault(type, []).append(given)
    if theirs := opencv.replaced.get("registerLayer"):  # for the nets that OpenCV loads
        theirs(type, given)


def unregisterLayer(type: str) -> None:
    """Takes back the latest `registerLayer` for this type."""
    del custom.registered.get(type, [])[-1:]
    if theirs := opencv.replaced.get("unregisterLayer"):
        theirs(type)


def install(**options: Any) -> None:
    """Makes `cv2.dnn.NAME` and `cv2.dnn_NAME` reach netc, for the models that netc reads.

    `options` say how to read every model, as the keywords of `readNet` do for one.
    """
    source.defaults.update(options)
    extras.require("`netc.dnn.install`", "cv2")
    cv2, theirs = import_module("cv2"), import_module("cv2.dnn")
    for name in set(__all__) - {"Layer", "Net", "install"}:
        old = getattr(cv2, f"dnn_{name}", None) or getattr(theirs, name, None)
        opencv.replaced.setdefault(name, old)
        setattr(theirs, name, globals()[name])
        if hasattr(cv2, f"dnn_{name}"):
            setattr(cv2, f"dnn_{name}", globals()[name])
    for name, value in globals().items():
        if name.startswith("DNN_") and not hasattr(theirs, name):
            setattr(theirs, name, value)


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return opencv.own(name)


if __name__ == "__main__":
    from netc.tools.standin.script import run_script

    run_script("netc.dnn", import_module("netc.dnn").install)
