"""The data that a model is run on: arrays, blobs and images."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from tokenize import TokenError

import numpy as np

from netc.driver.options import Options
from netc.ir import Array, Graph, Shape, Value
from netc.ir.types import agree, describe
from netc.passes.edits import Edits
from netc.support import extras, files
from netc.support.diagnostics import Report, error, listing, suggest

_NPY_MAGIC = b"\x93NUMPY"
# The tags of `num`, `data`, `shape` and `double_data`. Of images, only BMP begins with one, `B`.
_BLOB_START = re.compile(rb"[\x08\x2a\x3a]|B(?!M)")


def read_inputs(
    specs: Iterable[str], graph: Graph, options: Options, report: Report
) -> dict[str, Array]:
    """The arrays for `--input NAME=FILE`. A model with one input needs no name."""
    inputs, arrays = graph.inputs, {}
    for spec in specs:
        # Both a blob's name and a file's may hold a `=`.
        name = max((name for name in inputs if spec.startswith(f"{name}=")), key=len, default=None)
        if name is not None:
            path = spec[len(name) + 1 :]
        elif len(inputs) == 1 and ("=" not in spec or Path(spec).exists()):
            name, path = next(iter(inputs)), spec
        elif options.reading.outputs and "=" in spec:
            continue  # for an input that `--outputs` dropped
        else:
            advice = suggest(spec.partition("=")[0], inputs) or f"its inputs are {listing(inputs)}"
            raise error(
                "unknown-blob", f"`--input {spec}` names no input of the model", help=advice
            )
        arrays[name] = _read_sample(Path(path), inputs[name], options, report)
    return arrays


def check_inputs(graph: Graph, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """One array for each input, in order and in its type."""
    inputs, checked = graph.inputs, {}
    if missing := [name for name in inputs if name not in arrays]:
        message = f"no value was given for {listing(missing)}"
        raise error("missing-input", message, help=f"pass `--input {missing[0]}=FILE`")
    for name, value in inputs.items():
        array = np.asarray(arrays[name])
        if not agree(array.shape, value.shape) or not array.size:
            given, taken = describe(array.shape), describe(value.shape)
            message = f"the value for `{name}` is {given}, but the model takes {taken}"
            sizes = ",".join(map(str, array.shape))
            advice = f"to resize the model, pass `--input-shape {name}={sizes}`"
            raise error("shape-mismatch", message, help=advice * (array.ndim == value.rank))
        checked[name] = np.require(array, value.dtype.numpy, ("C", "A"))
    return checked


def read_mean(edits: Edits, read: list[Path]) -> Array | None:
    """The numbers of `--mean`. If they come from a file, it joins those that were `read`."""
    if isinstance(edits.mean, str | os.PathLike):
        read.append(Path(edits.mean))
        return np.atleast_1d(read_array(read[-1])).astype(np.float32)
    return np.array(edits.mean, np.float32) if edits.mean else None


def read_array(path: Path) -> Array:
    """A `.npy`, or else a BlobProto."""
    if path.suffix != ".npy" and not _head(path).startswith(_NPY_MAGIC):
        from netc.formats.caffe.blobs import read_binaryproto

        return read_binaryproto(path).array
    try:
        with path.open("rb") as file:
            array: Array = np.lib.format.read_array(file)
    except (OSError, ValueError, SyntaxError, TokenError) as fault:
        reason = getattr(fault, "strerror", fault)
        raise error("cannot-read", f"cannot read `{path}`: {reason}") from None
    if array.dtype.kind not in "fiub":
        raise error("wrong-file", f"`{path}` holds `{array.dtype}`, not real numbers")
    return array


def _read_sample(path: Path, value: Value, options: Options, report: Report) -> Array:
    if path.suffix == ".t7iosb":
        from netc.frontends.t7ios import read_samples

        return read_samples(path, value.shape)
    if not _holds_array(path):
        return _read_image(path, value.shape, options, report)
    array = read_array(path)
    # A legacy blob has four axes whatever it holds, and a saved image often lacks the batch.
    while array.ndim > value.rank and len(array) == 1:
        array = array[0]
    return array[None] if array.ndim + 1 == value.rank else array


def _holds_array(path: Path) -> bool:
    """The blobs that Caffe dumped are named after their tops, and have no suffix."""
    if path.suffix in (".npy", ".binaryproto"):
        return True
    return (head := _head(path)).startswith(_NPY_MAGIC) or bool(_BLOB_START.match(head))


def _head(path: Path) -> bytes:
    return bytes(files.view(path)[: len(_NPY_MAGIC)])


def _read_image(path: Path, shape: Shape, options: Options, report: Report) -> Array:
    """Pixels from 0 to 255 as OpenCV gave them to Caffe, in the layout that the model takes."""
    is_nhwc = options.edits.input_layout == "nhwc"
    if len(shape) != 4 or shape[3 if is_nhwc else 1] not in (1, 3):
        message = f"`{path}` would be read as an image, but the input is {describe(shape)}"
        raise error("shape-mismatch", message, help="give a `.npy` or a `.binaryproto`")
    batch, channels, height, width = (shape[0], shape[3], *shape[1:3]) if is_nhwc else shape
    extras.require("reading an image", "PIL")
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I;16"):  # Pillow would clip these where OpenCV scales them
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image = image.convert("RGB" if channels == 3 else "L")
    except (OSError, ValueError, Image.DecompressionBombError) as fault:
        raise error("cannot-read", f"cannot read the image `{path}`: {fault}") from None
    across, down = (
        n if isinstance(n, int) else own for n, own in zip((width, height), image.size, strict=True)
    )
    if (across, down) != image.size:
        report.note(
            "resized", f"`{path}` was resized from {image.height}x{image.width} to {down}x{across}"
        )
        image = image.resize((across, down), Image.Resampling.BILINEAR)
    pixels = np.asarray(image, np.float32).reshape(1, down, across, -1)
    pixels = pixels if options.edits.input_order == "rgb" else pixels[..., ::-1]
    pixels = pixels.repeat(batch if isinstance(batch, int) else 1, axis=0)
    return pixels if is_nhwc else pixels.transpose(0, 3, 1, 2)


def npz(arrays: Mapping[str, Array]) -> list[memoryview]:
    """The contents of an `.npz`. `np.savez` stamps the time, and cannot take the key `file`."""
    import io
    import zipfile

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)
    return [buffer.getbuffer()]
