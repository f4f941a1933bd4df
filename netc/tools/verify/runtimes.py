"""The runtimes that an ONNX file is deployed in, each on the CPU."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from netc.ir import Array
from netc.support import extras
from netc.targets.onnx.session import open_session

_CONVERTER = "openvino.tools.ovc"


class Session(NamedTuple):
    runtime: str  # with its version
    run: Callable[[Mapping[str, Array], list[str]], Sequence[Array]]


def _onnxruntime(path: Path) -> Session:
    # Idle workers would spin while the source runs, and take more time than they save.
    session = open_session(path, threads=1)
    import onnxruntime

    return Session(
        f"onnxruntime {onnxruntime.__version__}", lambda feed, names: session.run(names, feed)
    )


def _opencv(path: Path) -> Session:
    extras.require("`--runtime opencv`", "cv2")
    import cv2

    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # it raises what matters
    net = cv2.dnn.readNetFromONNX(str(path))

    def run(feed: Mapping[str, Array], names: list[str]) -> Sequence[Array]:
        for name, array in feed.items():
            net.setInput(array, name)
        return net.forward(names)

    return Session(f"OpenCV {cv2.__version__}", run)


def _openvino(path: Path) -> Session:
    extras.require("`--runtime openvino`", "openvino")
    openvino = _import_openvino()
    core = openvino.Core()
    source = core.read_model(path)
    # Its bindings hand over the bits of a bfloat16 as if they were a float16.
    ports = openvino.preprocess.PrePostProcessor(source)
    for side, declared in ((ports.input, source.inputs), (ports.output, source.outputs)):
        for index, port in enumerate(declared):
            if port.get_element_type() == openvino.Type.bf16:
                side(index).tensor().set_element_type(openvino.Type.f32)
    # Left alone, it computes in 16 bits on the CPUs that can, whatever the file says.
    model = core.compile_model(ports.build(), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})

    def run(feed: Mapping[str, Array], names: list[str]) -> Sequence[Array]:
        results = model(dict(feed))
        return [results[name] for name in names]

    return Session(f"OpenVINO {openvino.__version__.partition('-')[0]}", run)


def _import_openvino() -> Any:
    """Imports OpenVINO without its converter, which reports usage to Intel."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault(_CONVERTER, None)
    try:
        import openvino
    finally:
        if modules[_CONVERTER] is None:
            del modules[_CONVERTER]
    return openvino


RUNTIMES = {"onnxruntime": _onnxruntime, "opencv": _opencv, "openvino": _openvino}
