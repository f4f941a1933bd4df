"""What a golden set keeps of one sample: the arrays of its `.npz`, by key.

`input:NAME` is an input, or `image:NAME` the bytes of its picture's file. `output:NAME` and
`data:NAME` are blobs. Where there is a `shape:KEY`, `KEY` has only some elements of that blob.
"""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from netc.driver.arrays import npz
from netc.driver.images import SUFFIXES, ImageInput
from netc.driver.options import Options
from netc.driver.samples import check_inputs
from netc.frontends.model import Model
from netc.ir import Array, Value
from netc.support import files
from netc.support.diagnostics import Report
from netc.tools.verify.reference import Reference, last_versions
from netc.tools.verify.trial import Case

Saved: TypeAlias = dict[str, Array]

# For blobs that only help to find where a difference starts. A dump's cannot be made again.
_INNER_BYTES, _DUMPED_BYTES = 1 << 17, 1 << 20
_SOME = 4096  # the elements that are kept of a larger output
_STRIDE = 2_654_435_761  # a prime, so that its multiples scatter over any array without repeats


def recorded(case: Case, model: Model, options: Options) -> Saved:
    reference, saved = case.reference, Saved()
    for name, array in reference.inputs.items():
        pixels = _smallest(array)
        image = _image(case.paths.get(name), ImageInput(name, model, options, Report()))
        if image is not None and image.size < len(zlib.compress(pixels.data, 1)):
            saved[f"image:{name}"] = image
        else:
            saved[f"input:{name}"] = pixels
    if case.dumped is not None:
        return saved | _chosen(reference, case.dumped, _DUMPED_BYTES)
    return updated(saved, reference, case.samples)


def updated(saved: Saved, reference: Reference, samples: int) -> Saved:
    """The inputs of `saved`, with the blobs of this run. The set has so many samples."""
    kept = {key: x for key, x in saved.items() if key.startswith(("input:", "image:"))}
    values = _values(reference)
    # Which rows or classes were picked can be compared only as a whole.
    whole = {task.output for task in reference.tasks if task.is_discrete}
    whole.update(x for node in reference.graph.nodes if node.op.defines for x in node.outputs)
    for key, array in _chosen(reference, reference.arrays, _INNER_BYTES // samples).items():
        if key.startswith("output:") and array.size > _SOME and values[key] not in whole:
            kept |= {key: array.flat[_places(array.size)], f"shape:{key}": np.array(array.shape)}
        else:
            kept[key] = array
    return kept


def to_bytes(saved: Saved) -> Sequence[files.Chunk]:
    return npz(saved, is_compressed=True)


def read_inputs(saved: Saved, path: Path, model: Model, options: Options) -> dict[str, Array]:
    inputs = {}
    for name in model.graph.inputs:
        if (image := saved.get(f"image:{name}")) is not None:
            inputs[name] = ImageInput(name, model, options, Report()).read(path, image.data)
        elif f"input:{name}" in saved:
            inputs[name] = saved[f"input:{name}"]
    return check_inputs(model.graph, inputs)


def read_blobs(saved: Saved, reference: Reference) -> dict[Value, Array]:
    """The saved blobs. The elements that were not kept are taken from this run."""
    blobs = {}
    for key, value in _values(reference).items():
        if key in saved:
            blobs[value], now = saved[key], reference.arrays[value]
            if np.array_equal(saved.get(f"shape:{key}", -1), now.shape):
                blobs[value] = now.copy()
                blobs[value].flat[_places(now.size)] = saved[key]
    return blobs


def _values(reference: Reference) -> dict[str, Value]:
    outputs = {f"output:{name}": value for name, value in reference.graph.outputs.items()}
    known = {*outputs.values(), *reference.graph.inputs.values()}
    blobs = last_versions(reference.graph).items()
    return outputs | {f"data:{name}": value for name, value in blobs if value not in known}


def _chosen(reference: Reference, arrays: Mapping[Value, Array], room: int) -> Saved:
    """The outputs, what regions are picked from, and the smallest blobs that fit in `room`."""
    values = {key: value for key, value in _values(reference).items() if value in arrays}
    kept = set(reference.graph.outputs.values())
    tolerant = {task.output.node for task in reference.tasks if task.is_discrete}
    for value in sorted(set(values.values()) - kept, key=lambda x: (arrays[x].size, x.name)):
        room -= arrays[value].nbytes
        if room >= 0 or any(user.op.defines and user not in tolerant for user in value.users):
            kept.add(value)
    return {key: arrays[value] for key, value in values.items() if value in kept}


def _places(size: int) -> Array:
    return np.arange(_SOME, dtype=np.int64) * _STRIDE % size


def _smallest(array: Array) -> Array:
    """Converts to uint8, if that holds the array exactly."""
    with np.errstate(invalid="ignore"):
        pixels = array.astype(np.uint8)
    return pixels if np.array_equal(pixels, array) else array


def _image(path: Path | None, reader: ImageInput) -> Array | None:
    """The bytes of a picture's file, unless reading it takes a mean image too."""
    if path is None or path.suffix.lower() not in SUFFIXES or not path.is_file():
        return None
    data = np.fromfile(path, np.uint8)
    reader.read(path, data.data)
    return None if reader.files else data
