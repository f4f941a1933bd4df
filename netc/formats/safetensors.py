"""Writes the safetensors format: the length of a JSON header, the header, then the raw tensors."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from netc.ir import Array
from netc.support.diagnostics import error
from netc.support.files import Chunk

_CODES = {
    "float32": "F32",
    "float16": "F16",
    "bfloat16": "BF16",
    "int64": "I64",
    "int32": "I32",
    "bool": "BOOL",
}


def beside(module: Path) -> Path:
    """Where the weights of a generated module go."""
    if (weights := module.with_suffix(".safetensors")) == module:
        message = f"`{module}` is where the weights go"
        raise error("bad-option", message, help="give `-o` the name of the `.py` file")
    return weights


def chunks(
    tensors: Mapping[str, Array], metadata: Mapping[str, str] | None = None
) -> Iterator[Chunk]:
    """The file's bytes. An array is copied only if it is not contiguous, and one at a time."""
    # The format allows no gaps, so the widest types go first to leave every tensor aligned.
    ordered = sorted(tensors.items(), key=lambda item: -item[1].itemsize)
    header: dict[str, object] = {"__metadata__": {"format": "pt", **(metadata or {})}}
    offset = 0
    for name, array in ordered:
        extent = [offset, offset := offset + array.nbytes]
        code = _CODES[array.dtype.name]
        header[name] = {"dtype": code, "shape": array.shape, "data_offsets": extent}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    yield len(text).to_bytes(8, "little") + text
    for _, array in ordered:
        yield array.ravel().view(np.uint8).data
