"""BlobProto to and from arrays."""

from __future__ import annotations

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from netc.formats.caffe.schema import SCHEMA
from netc.formats.identify import read_checked
from netc.formats.proto import Message, wire
from netc.ir import Array, Ints
from netc.ir.types import describe
from netc.support import limits
from netc.support.diagnostics import error

_LEGACY_AXES = ("num", "channels", "height", "width")
_RAW_TYPES = {"DOUBLE": "<f8", "FLOAT": "<f4", "FLOAT16": "<f2"}


class SavedBlob(NamedTuple):
    """A blob of a weights file. A `legacy` one has four axes, with ones added on the left."""

    array: Array
    legacy: bool = False

    def fits(self, shape: Ints) -> bool:
        return self.array.shape == ((1,) * (4 - len(shape)) + shape if self.legacy else shape)


def read_blob(blob: Message, what: str = "the blob") -> SavedBlob:
    legacy = any(map(blob.has, _LEGACY_AXES))
    shape = tuple(blob[axis] for axis in _LEGACY_AXES) if legacy else tuple(blob.shape.dim)
    values = _values(blob, what)
    if len(shape) > limits.RANK or min(shape, default=1) < 1 or values.size != math.prod(shape):
        if not values.size and blob.has("diff"):
            message = f"{what} is in the format of C3D 1.0, which netc does not read"
            raise error("unsupported-weights", message, blob.whole)
        message = f"{what} has shape {describe(shape[: limits.RANK])} but {values.size:,} values"
        raise error("damaged", message, blob.whole)
    with np.errstate(over="ignore", invalid="ignore"):
        return SavedBlob(values.astype(np.float32, copy=False).reshape(shape), legacy)


def read_binaryproto(path: Path) -> SavedBlob:
    blob = wire.read(SCHEMA["BlobProto"], str(path), read_checked(path))
    return read_blob(blob, f"the blob in `{path}`")


def blob_message(data: Array, diff: Array | None = None) -> Message:
    flat = None if diff is None else diff.reshape(-1)
    return SCHEMA["BlobProto"](shape={"dim": data.shape}, data=data.reshape(-1), diff=flat)


def _values(blob: Message, what: str) -> Array:
    for name in ("double_data", "data"):
        if len(blob[name]):
            return np.asarray(blob[name])
    dtype = _RAW_TYPES.get(blob.raw_data_type)
    if dtype is None or len(blob.raw_data) % np.dtype(dtype).itemsize:
        raw = f"{len(blob.raw_data):,} raw bytes of type {blob.raw_data_type}"
        message = f"{what} has {raw}, which are not floats"
        raise error("unsupported-weights", message, blob.whole)
    return np.frombuffer(blob.raw_data, dtype)
