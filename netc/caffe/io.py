"""`caffe.io`: images, the `Transformer`, and arrays to and from protobuf messages."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import IO, Any

import numpy as np

from netc.caffe.proto import caffe_pb2
from netc.ir import Array
from netc.support.settings import StrPath
from netc.tools.pycaffe.resizing import resize as resize
from netc.tools.pycaffe.resizing import resize_image as resize_image

_LEGACY_AXES = ("num", "channels", "height", "width")
_LUMINANCE = (0.2125, 0.7154, 0.0721)


def blobproto_to_array(blob: Any, return_diff: bool = False) -> Array:
    """Returns a BlobProto's data or diff, in float64."""
    is_legacy = any(map(blob.HasField, _LEGACY_AXES))
    shape = [getattr(blob, axis) for axis in _LEGACY_AXES] if is_legacy else blob.shape.dim
    return np.array(blob.diff if return_diff else blob.data, np.float64).reshape(shape)


def array_to_blobproto(arr: Array, diff: Array | None = None) -> Any:
    diffs = None if diff is None else _floats(diff)
    return caffe_pb2.BlobProto(shape={"dim": arr.shape}, data=_floats(arr), diff=diffs)


def arraylist_to_blobprotovector_str(arraylist: Sequence[Array]) -> bytes:
    vector = caffe_pb2.BlobProtoVector(blobs=[*map(array_to_blobproto, arraylist)])
    return bytes(vector.SerializeToString())


def blobprotovector_str_to_arraylist(str: bytes) -> list[Array]:
    return [*map(blobproto_to_array, caffe_pb2.BlobProtoVector.FromString(str).blobs)]


def array_to_datum(arr: Array, label: int | None = None) -> Any:
    """Returns a Datum of channels x height x width: bytes for uint8, and otherwise floats."""
    if arr.ndim != 3:
        raise ValueError("Incorrect array shape.")
    values = {"data": arr.tobytes()} if arr.dtype == np.uint8 else {"float_data": _floats(arr)}
    return caffe_pb2.Datum(
        label=label, **dict(zip(_LEGACY_AXES[1:], arr.shape, strict=True)), **values
    )


def datum_to_array(datum: Any) -> Array:
    pixels = np.frombuffer(bytearray(datum.data), np.uint8)
    flat = pixels if pixels.size else np.array(datum.float_data, np.float64)
    return flat.reshape(datum.channels, datum.height, datum.width)


class Transformer:
    """Turns height x width x channels images into a net's inputs, whose shapes it is given."""

    def __init__(self, inputs: Mapping[str, Sequence[int]]) -> None:
        self.inputs = inputs
        self.transpose: dict[str, Sequence[int]] = {}
        self.channel_swap: dict[str, Sequence[int]] = {}
        self.raw_scale: dict[str, float] = {}
        self.mean: dict[str, Array] = {}
        self.input_scale: dict[str, float] = {}

    def preprocess(self, in_: str, data: Array) -> Array:
        """Resizes, transposes, swaps channels, scales, subtracts the mean, and scales again.

        As in pycaffe, it works in place on a float32 image that needs no resizing and no swap.
        """
        size, x = self._shape(in_)[2:], data.astype(np.float32, copy=False)
        if x.shape[:2] != size:
            x = resize_image(x, size)
        if (order := self.transpose.get(in_)) is not None:
            x = x.transpose(order)
        if (order := self.channel_swap.get(in_)) is not None:
            x = x[list(order)]
        for step, table in self._arithmetic(np.multiply, np.subtract):
            if table.get(in_) is not None:
                step(x, table[in_], out=x)
        return x

    def deprocess(self, in_: str, data: Array) -> Array:
        """Undoes all of `preprocess` but the resizing, on a copy."""
        self._shape(in_)
        x = data.squeeze().copy()
        for step, table in reversed(self._arithmetic(np.divide, np.add)):
            if table.get(in_) is not None:
                step(x, table[in_], out=x)
        if (order := self.channel_swap.get(in_)) is not None:
            x = x[np.argsort(order)]
        if (order := self.transpose.get(in_)) is not None:
            x = x.transpose(np.argsort(order))
        return x

    def set_transpose(self, in_: str, order: Sequence[int]) -> None:
        if len(order) != (rank := len(self._shape(in_)) - 1):
            raise ValueError(
                f"the order of a transpose needs {rank} axes, as an item of `{in_}` has"
            )
        self.transpose[in_] = order

    def set_channel_swap(self, in_: str, order: Sequence[int]) -> None:
        if len(order) != (channels := self._shape(in_)[1]):
            raise ValueError(
                f"the order of a channel swap needs the {channels} channels of `{in_}`"
            )
        self.channel_swap[in_] = order

    def set_raw_scale(self, in_: str, scale: float) -> None:
        self._shape(in_)
        self.raw_scale[in_] = scale

    def set_mean(self, in_: str, mean: Array) -> None:
        """Takes one mean for each channel, or one for each value of an item."""
        item, mean = tuple(self._shape(in_)[1:]), np.asarray(mean)
        if mean.ndim == 1 and len(mean) != item[0]:
            raise ValueError("Mean channels incompatible with input.")
        if mean.ndim != 1 and item not in (mean.shape, (1, *mean.shape)):
            raise ValueError("Mean shape incompatible with input shape.")
        self.mean[in_] = mean.reshape(-1, 1, 1) if mean.ndim == 1 else mean

    def set_input_scale(self, in_: str, scale: float) -> None:
        self._shape(in_)
        self.input_scale[in_] = scale

    def _shape(self, name: str) -> Sequence[int]:
        if name not in self.inputs:
            raise ValueError(f"{name} is not one of the net inputs: {self.inputs}")
        return self.inputs[name]

    def _arithmetic(
        self, scale: np.ufunc, shift: np.ufunc
    ) -> list[tuple[np.ufunc, dict[str, Any]]]:
        return [(scale, self.raw_scale), (shift, self.mean), (scale, self.input_scale)]


def load_image(filename: StrPath | IO[bytes], color: bool = True) -> Array:
    """Returns height x width x 3 in RGB, or x 1 without `color`, as float32 from 0 to 1."""
    from PIL import Image

    with Image.open(filename) as file:
        is_deep = file.mode.startswith(("I", "F"))
        pixels = np.atleast_3d(np.asarray(file if is_deep else file.convert("RGBA")))[..., :3]
    image = pixels / (1 if pixels.dtype.kind == "f" else 65535 if is_deep else 255)
    image = np.broadcast_to(image, (*image.shape[:2], 3))
    return (image if color else (image @ _LUMINANCE)[..., None]).astype(np.float32, order="C")


def oversample(images: Sequence[Array] | Array, crop_dims: Sequence[int] | Array) -> Array:
    """Returns ten crops of each image: the four corners and the centre, then their mirrors."""
    height, width = map(int, crop_dims)
    down, across = images[0].shape[0] - height, images[0].shape[1] - width
    corners = (0, 0), (0, across), (down, 0), (down, across), (down // 2, across // 2)
    crops = (
        image[top : top + height, left : left + width][:, ::step]
        for image in images
        for step in (1, -1)
        for top, left in corners
    )
    return np.array(list(crops), np.float32)


def _floats(array: Array) -> list[float]:
    return list(array.astype(np.float64).ravel().tolist())
