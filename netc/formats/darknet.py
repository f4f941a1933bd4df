"""Darknet's `.weights`: a header, then floats without names or shapes."""

from __future__ import annotations

import struct
from pathlib import Path

import numpy as np

from netc.formats.identify import read_checked
from netc.ir import Array
from netc.support.diagnostics import counted, error

HEADER_SIZES = (16, 20)  # the count of images that were seen grew to 8 bytes in version 0.2

_VERSION = struct.Struct("<2I")
_NEWEST = 1000  # a higher version number marks transposed matrices


def read_values(path: Path) -> Array:
    """All the floats after the header, as a view of the file."""
    data = read_checked(path)
    major, minor = _VERSION.unpack_from(data) if len(data) >= _VERSION.size else (0, 0)
    if max(major, minor) > _NEWEST:
        message = (
            f"`{path}` is not Darknet's weights, or is of its old form with transposed matrices"
        )
        raise error("wrong-file", message)
    start = HEADER_SIZES[10 * major + minor >= 2]
    if len(data) < start or len(data) % 4:
        where = "its header" if len(data) < start else "a value"
        message = f"`{path}` ends within {where}, after {counted(len(data), 'byte')}"
        raise error("truncated", message, help="download the file again")
    return np.frombuffer(data[start:], "<f4")
