"""Opens a model in onnxruntime."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from netc.support import extras


def open_session(
    model: Path | bytes, threads: int = 0, providers: Sequence[str] = ("CPUExecutionProvider",)
) -> Any:
    """With 0 threads, onnxruntime chooses their number."""
    extras.require("running ONNX", "onnxruntime")
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4  # it raises what matters
    settings.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, settings, list(providers))
