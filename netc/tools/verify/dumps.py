"""Blobs that something else saved: an `.npz`, or the files of Caffe's `dump_network`."""

from __future__ import annotations

import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from netc.driver.arrays import read_array
from netc.ir import Array, Graph, Value, ops
from netc.support.diagnostics import error, listing
from netc.tools.dump.layout import blob_path
from netc.tools.verify.reference import last_versions

_WHAT_A_DUMP_IS = "give an `.npz` of blobs by name, or the prefix or folder of their BlobProtos"


class Dump:
    """The blobs of `graph` that are found at `path`, by name. `files` were read for them."""

    def __init__(self, path: Path, graph: Graph) -> None:
        self.path = path
        blobs = [value.blob for node in graph.nodes for value in node.outputs if value.blob]
        self._overwritten = {blob.name for blob in blobs if blob.version}
        names = dict.fromkeys(blob.name for blob in blobs)
        if path.suffix == ".npz":
            saved, self.files = read_npz(path), [path]
            keys = {name: key for name in names for key in (name, f"data:{name}") if key in saved}
            self.blobs = {name: saved[key] for name, key in keys.items()}
        else:
            found = {name: file for name in names if (file := _blob_file(path, name))}
            self.blobs = {name: read_array(file) for name, file in found.items()}
            self.files = list(found.values())
        if not self.blobs.keys() - graph.inputs.keys():
            message = f"`{path}` holds no blob of the model, such as {listing(graph.outputs, 3)}"
            raise error("wrong-file", message, help=_WHAT_A_DUMP_IS)

    def inputs(self, graph: Graph, given: Mapping[str, Array]) -> dict[str, Array]:
        """Completes the `given` inputs from the dump."""
        inputs = dict(given)
        for name, value in graph.inputs.items():
            if name in given:
                continue
            if value.blob is None:
                reason = "has it only after the preprocessing"
            elif name in self._overwritten:
                reason = "has it only after a layer overwrote it in place"
            elif name not in self.blobs:
                reason = "lacks it"
            else:
                inputs[name] = _in_rank(self.blobs[name], value)
                continue
            message = f"the input `{name}` is needed, and `{self.path}` {reason}"
            raise error("missing-input", message, help=f"pass `--input {name}=FILE`")
        return inputs

    def beside(self, graph: Graph) -> dict[Value, Array]:
        """Each saved blob by the value that it should equal."""
        return {
            value: _in_rank(self.blobs[name], value)
            for name, value in last_versions(graph).items()
            if name in self.blobs and not value.produced_by(ops.Input)
        }


def read_npz(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
                for name in archive.namelist()
            }
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as fault:
        reason = getattr(fault, "strerror", None) or fault
        raise error("cannot-read", f"cannot read `{path}`: {reason}") from None
    return {name: array for name, array in arrays.items() if array.dtype.kind in "fiub"}


def _blob_file(prefix: Path, name: str) -> Path | None:
    """Finds a blob's file in the dump, where a slash in its name may have made a folder."""
    paths = [blob_path(prefix, name)]
    first, *rest = name.split("/")
    if first and rest and all(part not in ("", ".", "..") and "\\" not in part for part in rest):
        paths.append(blob_path(prefix, first).joinpath(*rest))
    return next(filter(os.path.isfile, paths), None)


def _in_rank(saved: Array, value: Value) -> Array:
    """Drops axes of 1 down to the value's rank, as old Caffe gave every blob four."""
    for axis in (-1, 0):
        while saved.ndim > value.rank and saved.shape[axis] == 1:
            saved = saved.squeeze(axis)
    return saved
