"""The peers' int8 forms of a float ONNX file, each made with its quantiser's defaults."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import numpy as np

Feeds = Sequence[Mapping[str, np.ndarray]]


def with_nncf(source: Path, feeds: Feeds, path: Path) -> None:
    """`path` is an `.xml`, for OpenVINO."""
    import nncf
    import openvino

    plain = openvino.Core().read_model(source)
    with redirect_stdout(sys.stderr):  # its progress bars
        model = nncf.quantize(plain, nncf.Dataset(feeds), subset_size=len(feeds))
    openvino.save_model(model, path, compress_to_fp16=False)


def with_onnxruntime(source: Path, feeds: Feeds, path: Path) -> None:
    """With uint8 activations and a scale for each filter, as its manual advises for x86."""
    from onnxruntime.quantization import QuantType, quantize_static

    remaining = iter(feeds)
    reader = SimpleNamespace(get_next=lambda: next(remaining, None))
    quantize_static(source, path, reader, per_channel=True, activation_type=QuantType.QUInt8)
