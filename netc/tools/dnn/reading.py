"""`readNet` and its relatives. `options` are `runtime` and those that say how to read a model."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from netc.formats.t7.objects import Tensor
from netc.formats.t7.reader import read_object
from netc.ir import Array
from netc.support.diagnostics import error
from netc.support.settings import StrPath
from netc.tools.dnn import opencv
from netc.tools.dnn.layer import matrix
from netc.tools.dnn.net import Net
from netc.tools.standin.source import FileOrBuffer, Source, is_given

_OUR_FRAMEWORKS = {"caffe", "darknet", "torch"}
_OUR_SUFFIXES = {".caffemodel", ".prototxt", ".cfg", ".weights", ".t7", ".net"}
_OTHER_FRAMEWORKS = {"dldt", "onnx", "openvino", "tensorflow", "tflite"}
_OTHER_SUFFIXES = {".onnx", ".pb", ".pbtxt", ".tflite", ".xml"}
_READ_NET = ("model", "config", "framework", "bufferModel", "bufferConfig")


@opencv.WORDING.function
def readNetFromCaffe(
    prototxt: FileOrBuffer | None = None,
    caffeModel: FileOrBuffer | None = None,
    *,
    bufferProto: FileOrBuffer | None = None,
    bufferModel: FileOrBuffer | None = None,
    **options: Any,
) -> Net:
    return Net(
        Source.of([_either(prototxt, bufferProto), _either(caffeModel, bufferModel)], options)
    )


@opencv.WORDING.function
def readNetFromDarknet(
    cfgFile: FileOrBuffer | None = None,
    darknetModel: FileOrBuffer | None = None,
    *,
    bufferCfg: FileOrBuffer | None = None,
    bufferModel: FileOrBuffer | None = None,
    **options: Any,
) -> Net:
    return Net(
        Source.of([_either(cfgFile, bufferCfg), _either(darknetModel, bufferModel)], options)
    )


@opencv.WORDING.function
def readNetFromTorch(
    model: FileOrBuffer, isBinary: bool | None = True, evaluate: bool | None = True, **options: Any
) -> Net:
    """Ignores `isBinary`, since the file itself tells."""
    if not evaluate and evaluate is not None:
        raise error("unsupported", "netc runs a Torch7 network only as `evaluate()` leaves it")
    return Net(Source.of([model], options))


@opencv.WORDING.function
def readNet(*arguments: Any, **keywords: Any) -> Any:
    """`readNet(model, config, framework)`, or `readNet(framework, bufferModel, bufferConfig)`.

    The two files may come in either order. The model of another framework goes to OpenCV.
    """
    options = {name: value for name, value in keywords.items() if name not in _READ_NET}
    given = [x for x in (*arguments[:3], *map(keywords.get, _READ_NET)) if is_given(x)]
    frameworks = _OUR_FRAMEWORKS | _OTHER_FRAMEWORKS
    files = [x for x in given if not (isinstance(x, str) and x.lower() in frameworks)]
    hints = {x.lower() for x in given if isinstance(x, str)}
    hints |= {Path(x).suffix.lower() for x in files if isinstance(x, str | os.PathLike)}
    is_ours = hints & (_OUR_FRAMEWORKS | _OUR_SUFFIXES)
    if not is_ours and hints & (_OTHER_FRAMEWORKS | _OTHER_SUFFIXES):
        return opencv.own("readNet")(*arguments, **keywords)
    if len(files) > 2:
        raise error("bad-option", f"`readNet` does not know the framework {files[2]!r:.40}")
    options.pop("engine", None)  # OpenCV 5's choice among its own
    return Net(Source.of(files, options, in_any_order=True))


@opencv.WORDING.function
def readTorchBlob(filename: StrPath, isBinary: bool | None = True) -> Array:
    """Returns the tensor that a Torch7 file holds, as float32."""
    tensor = read_object(Path(filename))
    if not isinstance(tensor, Tensor) or not tensor.is_within_storage:
        raise error("wrong-file", f"`{filename}` is a Torch7 file, but not of one tensor")
    return matrix(tensor.view().astype(np.float32))


def _either(file: FileOrBuffer | None, buffer: FileOrBuffer | None) -> FileOrBuffer | None:
    return buffer if file is None else file
