"""What `netc.dnn` takes from the user's OpenCV, which is imported only when it is needed."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any

import numpy as np

from netc.ir import Array
from netc.support import extras
from netc.support.diagnostics import error
from netc.tools.standin.memory import copied
from netc.tools.standin.messages import Wording
from netc.tools.standin.runtimes import threads_in_environment

_SET_BLOBS = "set `net.getLayer(name).blobs` before `forward`"
_ADVICE = {
    "constant-output": f"{_SET_BLOBS}; `allow_missing_weights=True` accepts the zeros",
    "missing-weights": f"{_SET_BLOBS}; `allow_missing_weights=True` uses the layer's filler",
    "unknown-layer": "define it with `registerLayer` or `plugins`, or ask for an earlier layer",
}
WORDING = Wording(_ADVICE, lambda: getattr(sys.modules.get("cv2"), "error", Exception))

replaced: dict[str, Any] = {}  # OpenCV's own, for the names of `cv2.dnn` that `install` has taken


def own(name: str) -> Any:
    """Returns OpenCV's own member of `cv2.dnn`."""
    if name in replaced:
        return replaced[name]
    extras.require(f"`netc.dnn.{name}`", "cv2")
    return getattr(import_module("cv2.dnn"), name)  # a program may have set `cv2.dnn` to netc's


def count_threads() -> int:
    cv2 = sys.modules.get("cv2")
    return max(cv2.getNumThreads(), 1) if cv2 else threads_in_environment()


def tick_frequency() -> float:
    cv2 = sys.modules.get("cv2")
    return float(cv2.getTickFrequency()) if cv2 else 1e9


def is_umat(thing: object) -> bool:
    return type(thing).__name__ == "UMat"


def as_floats(blob: Any, spare: Array | None = None) -> Array:
    """Returns a float32 copy of an array or a `UMat`, in `spare` if that has its shape."""
    array = blob if type(blob) is np.ndarray else np.asarray(blob.get() if is_umat(blob) else blob)
    if array.dtype.kind not in "biuf" or not array.size:
        raise error("bad-option", f"a blob is an array of numbers, not {blob!r:.60}")
    return copied(array, spare)


def as_umats(arrays: tuple[Array, ...]) -> tuple[Any, ...]:
    return tuple(map(sys.modules["cv2"].UMat, arrays))
