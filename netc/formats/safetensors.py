"""The safetensors format: the length of a JSON header, the header, then the raw tensors."""

from __future__ import annotations

import json
import math
import operator
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from netc.ir import Array
from netc.support import files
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

_LITTLE_ENDIAN = {
    "F64": "<f8",
    "F32": "<f4",
    "F16": "<f2",
    "BF16": "<u2",
    "I64": "<i8",
    "I32": "<i4",
    "BOOL": "?",
}


class Tensors(NamedTuple):
    arrays: dict[str, Array]
    is_untrained: bool  # netc wrote it from fillers
    is_packed: bool  # netc laid its tensors out for Triton's kernels


def is_safetensors(path: Path) -> bool:
    """Whether a regular file starts with the length of a JSON header."""
    return os.path.isfile(path) and bool(re.match(rb"(?s).{4}\0{4}\{\s*\"", files.view(path)[:64]))  # noqa: PTH113


def read(path: Path) -> Tensors:
    """Reads the tensors as views of the file. Only bfloat16 is copied, to widen it."""
    data = files.view(path)
    start = 8 + int.from_bytes(data[:8], "little")
    try:
        header = json.loads(bytes(data[8:start]))
        metadata = dict(header.pop("__metadata__", None) or {})
        arrays = {name: _array(name, entry, data[start:]) for name, entry in header.items()}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as fault:
        raise error("damaged", f"`{path}` is truncated or damaged: {fault}") from None
    return Tensors(arrays, metadata.get("untrained") == "true", metadata.get("layout") == "triton")


def _array(name: str, entry: Mapping[str, Any], data: memoryview) -> Array:
    if (code := entry["dtype"]) not in _LITTLE_ENDIAN:
        raise error(
            "unsupported-weights", f"the tensor `{name}` is `{code}`, which netc does not read"
        )
    (begin, end), dtype = entry["data_offsets"], np.dtype(_LITTLE_ENDIAN[code])
    size = dtype.itemsize * math.prod(map(operator.index, entry["shape"]))
    if not 0 <= begin <= end <= len(data) or end - begin != size:
        raise ValueError(f"the tensor `{name}` lacks its {size:,} bytes")
    array = np.frombuffer(data[begin:end], dtype).reshape(entry["shape"])
    return (array.astype(np.uint32) << 16).view(np.float32) if code == "BF16" else array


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
