"""Arrays in files: `.npy`, `.npz` and BlobProto."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError

import numpy as np

from netc.ir import Array
from netc.passes.edits import Edits
from netc.support import files
from netc.support.diagnostics import error

SUFFIXES = (".npy", ".binaryproto")

_NPY_MAGIC = b"\x93NUMPY"
# The tags of `num`, `data`, `shape` and `double_data`. Of images, only BMP begins with one, `B`.
_BLOB_START = re.compile(rb"[\x08\x2a\x3a]|B(?!M)")


def holds_array(path: Path, data: memoryview) -> bool:
    """Whether a file is an array, by its suffix or its first bytes: Caffe's dumps have none."""
    return path.suffix.lower() in SUFFIXES or _is_npy(data) or bool(_BLOB_START.match(data))


def read_array(path: Path) -> Array:
    return decode_array(path, files.view(path))


def decode_array(path: Path, data: memoryview) -> Array:
    """A `.npy`, or else a BlobProto."""
    if path.suffix.lower() != ".npy" and not _is_npy(data):
        return _decode_blob(path, data)
    try:
        array: Array = np.lib.format.read_array(io.BytesIO(data))
    except (ValueError, SyntaxError, TokenError) as fault:
        raise error("cannot-read", f"cannot read `{path}`: {fault}") from None
    if array.dtype.kind not in "fiub":
        raise error("wrong-file", f"`{path}` holds `{array.dtype}`, not real numbers")
    return array


def read_mean(edits: Edits, read: list[Path]) -> Array | None:
    """The numbers of `--mean`. If they come from a file, it joins those that were `read`."""
    if isinstance(edits.mean, str | os.PathLike):
        read.append(Path(edits.mean))
        return np.atleast_1d(read_array(read[-1])).astype(np.float32)
    return np.array(edits.mean, np.float32) if edits.mean else None


def npz(arrays: Mapping[str, Array], *, is_compressed: bool = False) -> list[memoryview]:
    """The contents of an `.npz`. `np.savez` stamps the time, and cannot take the key `file`."""
    import zipfile

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            info = zipfile.ZipInfo(f"{name}.npy")
            info.compress_type = zipfile.ZIP_DEFLATED if is_compressed else zipfile.ZIP_STORED
            with archive.open(info, "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)
    return [buffer.getbuffer()]


def _decode_blob(path: Path, data: memoryview) -> Array:
    from netc.formats.caffe.blobs import read_binaryproto, read_blob
    from netc.formats.caffe.schema import SCHEMA
    from netc.formats.proto import wire

    if path.is_file():  # so that a failed download is named as one
        return read_binaryproto(path).array
    return read_blob(wire.read(SCHEMA["BlobProto"], str(path), data), f"the blob in `{path}`").array


def _is_npy(data: memoryview) -> bool:
    return data[: len(_NPY_MAGIC)] == _NPY_MAGIC
