"""OpenCV 4's `cv2.dnn` for Caffe and Torch7 models, on onnxruntime. docs/opencv.md describes it.

Whatever else a program asks of this module, such as `blobFromImage`, is OpenCV's own.
"""

from __future__ import annotations

import os
from importlib import import_module
from pathlib import Path
from typing import Any

from netc.support import extras
from netc.support.diagnostics import error
from netc.tools.dnn.layer import Layer
from netc.tools.dnn.net import Net
from netc.tools.dnn.source import FileOrBuffer, Source, is_given

__all__ = ["Layer", "Net", "readNet", "readNetFromCaffe", "readNetFromTorch"]

# OpenCV 4's numbers. OpenCV 5 has dropped some, and a program may have no OpenCV at all.
DNN_BACKEND_DEFAULT, DNN_BACKEND_HALIDE, DNN_BACKEND_INFERENCE_ENGINE = 0, 1, 2
DNN_BACKEND_OPENCV, DNN_BACKEND_VKCOM, DNN_BACKEND_CUDA = 3, 4, 5
DNN_TARGET_CPU, DNN_TARGET_OPENCL, DNN_TARGET_OPENCL_FP16, DNN_TARGET_MYRIAD = 0, 1, 2, 3
DNN_TARGET_VULKAN, DNN_TARGET_FPGA, DNN_TARGET_CUDA, DNN_TARGET_CUDA_FP16 = 4, 5, 6, 7

_OTHER_FRAMEWORKS = (".onnx", ".pb", ".tflite", ".weights", ".xml")


def readNetFromCaffe(
    prototxt: FileOrBuffer | None = None,
    caffeModel: FileOrBuffer | None = None,
    *,
    bufferProto: FileOrBuffer | None = None,
    bufferModel: FileOrBuffer | None = None,
    **options: Any,
) -> Net:
    """`options` are those of `netc.compile` that say how to read a model, such as `plugins`."""
    text = bufferProto if prototxt is None else prototxt
    weights = bufferModel if caffeModel is None else caffeModel
    return Net(Source.of(text, weights, options))


def readNetFromTorch(
    model: FileOrBuffer, isBinary: bool = True, evaluate: bool = True, **options: Any
) -> Net:
    """The file itself says whether it is binary."""
    if not evaluate:
        raise error("unsupported", "netc runs a Torch7 network only as `evaluate()` leaves it")
    return Net(Source.of(model, None, options))


def readNet(
    model: FileOrBuffer = "",
    config: FileOrBuffer = "",
    framework: FileOrBuffer = "",
    *,
    bufferModel: FileOrBuffer = "",
    bufferConfig: FileOrBuffer = "",
    **options: Any,
) -> Any:
    """`readNet(model, config)` in either order, or `readNet(framework, bufferModel, bufferConfig)`.

    The model of another framework goes to OpenCV.
    """
    arguments = [x for x in (model, config, framework, bufferModel, bufferConfig) if is_given(x)]
    words = [x.lower() for x in arguments if isinstance(x, str)]
    suffixes = {Path(x).suffix.lower() for x in arguments if isinstance(x, str | os.PathLike)}
    is_named = "caffe" in words or "torch" in words
    if not is_named and not suffixes.isdisjoint(_OTHER_FRAMEWORKS):
        return __getattr__("readNet")(model, config, framework)
    files = [x for x in arguments if not (isinstance(x, str) and x.lower() in ("caffe", "torch"))]
    if len(files) not in (1, 2):
        raise error("bad-option", "`readNet` takes a Caffe or Torch7 model, as one file or two")
    return Net(Source.of_either(files, options))


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    extras.require(f"`netc.dnn.{name}`", "cv2")
    return getattr(import_module("cv2.dnn"), name)  # a program may have set `cv2.dnn` to this
