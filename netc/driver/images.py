"""Turns an image into an input, as Caffe's tools and data layers do."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

import numpy as np

from netc.driver.arrays import read_array, read_mean
from netc.driver.options import Options
from netc.driver.pixels import Size, decode, resize
from netc.formats.proto import Message
from netc.frontends.model import Model
from netc.ir import Array, ops
from netc.ir.types import describe
from netc.support.diagnostics import Report, error

# With those that netc does not decode, so that a folder's photos are an error and not left out.
SUFFIXES = (
    *(".avif", ".bmp", ".dib", ".exr", ".gif", ".hdr", ".heic", ".heif", ".jfif", ".jp2", ".jpe"),
    *(".jpeg", ".jpg", ".jxl", ".pam", ".pbm", ".pfm", ".pgm", ".png", ".pnm", ".ppm", ".ras"),
    *(".tga", ".tif", ".tiff", ".webp"),
)

# Caffe ignores a `transform_param` on these.
_UNTRANSFORMED = ("Input", "DummyData", "HDF5Data")


class ImageInput:
    """Makes the value of one input from an image, as the input's data layer would."""

    def __init__(self, name: str, model: Model, options: Options, report: Report) -> None:
        self.name, self.options, self.report = name, options, report
        self.op = next(node.op for node in model.graph.find(ops.Input) if node.op.name == name)
        self.shape = self.op.type.shape
        self.layer = _data_layer(name, model)
        self.files: list[Path] = []  # the mean image, once it is read
        edits = options.edits
        self._is_edited = name in edits.image_inputs or not edits.image_inputs
        self._has_noted_resize = False

    def read(self, path: Path, data: memoryview) -> Array:
        edits = self.options.edits
        is_nhwc = self._is_edited and edits.input_layout == "nhwc"
        shape = self.shape
        if len(shape) != 4 or shape[3 if is_nhwc else 1] not in (1, 3):
            message = f"`{path}` would be read as an image, but the input is {describe(shape)}"
            raise error("shape-mismatch", message, help="give a `.npy` or a `.binaryproto`")
        batch, channels, height, width = (shape[0], shape[3], *shape[1:3]) if is_nhwc else shape

        pixels = decode(path, data, is_colour=channels == 3)
        size = (
            height if isinstance(height, int) else pixels.shape[0],
            width if isinstance(width, int) else pixels.shape[1],
        )
        pixels = self._resized(path, pixels, self._size_before_crop(pixels, size))
        planes = self._transformed(_centre(pixels.transpose(2, 0, 1), size).astype(np.float32))
        if self.op.order == "rgb":
            planes = planes[::-1]
        images = planes[None].repeat(batch if isinstance(batch, int) else 1, axis=0)
        return images.transpose(0, 2, 3, 1) if is_nhwc else images

    def _size_before_crop(self, pixels: Array, size: Size) -> Size:
        layer = self.layer
        if layer is None or layer.type == "WindowData":  # which warps a window to `crop_size`
            return size
        if size != (layer.transform_param.crop_size,) * 2:
            return size
        listed = layer.image_data_param
        if listed.new_height and listed.new_width:
            whole = listed.new_height, listed.new_width
        elif (mean := self._mean_image) is not None:  # Caffe requires images of its size
            whole = mean.shape[1], mean.shape[2]
        else:
            whole = pixels.shape[0], pixels.shape[1]
        return whole if min(whole) >= size[0] else size

    def _resized(self, path: Path, pixels: Array, size: Size) -> Array:
        if pixels.shape[:2] == size:
            return pixels
        if not self._has_noted_resize:
            self._has_noted_resize = True
            change = f"from {describe(pixels.shape[:2])} to {describe(size)}"
            self.report.note("resized", f"`{path}` was resized {change}")
        return resize(pixels, size)

    def _transformed(self, planes: Array) -> Array:
        """Applies the layer's mean and scale, except what `--mean` and `--scale` built in."""
        if self.layer is None:
            return planes * np.float32(self.op.scale)
        edits, transform = self.options.edits, self.layer.transform_param
        scale = 1 if self._is_edited and edits.scale else transform.scale
        if self._built_in_mean is not None:  # the model subtracts it after this scale
            mean = self._fitted(self._built_in_mean, planes)
            return planes if scale == 1 else (planes - mean) * np.float32(scale) + mean
        if self._mean_image is not None:
            planes = planes - self._fitted(self._mean_image, planes)
        elif len(transform.mean_value):
            planes = planes - self._fitted(np.array(transform.mean_value, np.float32), planes)
        return planes * np.float32(scale)

    def _fitted(self, mean: Array, planes: Array) -> Array:
        """Shapes a mean for `planes`: a number for each channel, or a mean image's centre."""
        mean = mean.reshape(-1, *(mean.shape[-2:] if mean.ndim > 1 else (1, 1)))
        channels, height, width = planes.shape
        if len(mean) in (1, channels):
            if mean.shape[1:] == (1, 1):
                return mean
            if mean.shape[1] >= height and mean.shape[2] >= width:
                return _centre(mean, (height, width))
        assert self.layer is not None
        given, wanted = describe(mean.shape), describe(planes.shape)
        message = f"the mean, {given}, does not cover an image for `{self.name}`, {wanted}"
        span = self.layer.transform_param.whole
        raise error("shape-mismatch", message, span, help="give another with `--mean`")

    @cached_property
    def _built_in_mean(self) -> Array | None:
        return read_mean(self.options.edits, []) if self._is_edited else None

    @cached_property
    def _mean_image(self) -> Array | None:
        """The layer's `mean_file`, which Caffe looks for in the current folder."""
        if self.layer is None or not (name := self.layer.transform_param.mean_file):
            return None
        places = (Path(name), self.options.reading.model.parent / name)
        if path := next((place for place in places if place.is_file()), None):
            self.files.append(path)
            mean = np.atleast_2d(read_array(path)).astype(np.float32)
        elif self._built_in_mean is None:
            message = f"an image for `{self.name}` needs the mean in `{name}`, which is missing"
            span = self.layer.transform_param.whole
            raise error("cannot-read", message, span, help="give the mean with `--mean`")
        elif (mean := self._built_in_mean).ndim < 2:
            return None
        return mean.reshape(-1, *mean.shape[-2:])


def _data_layer(name: str, model: Model) -> Message | None:
    for layer in model.layers:
        if layer.message and not layer.bottoms and layer.tops and layer.tops[0].name == name:
            return None if layer.message.type in _UNTRANSFORMED else layer.message
    return None


def _centre(planes: Array, size: Size) -> Array:
    top, left = (planes.shape[1] - size[0]) // 2, (planes.shape[2] - size[1]) // 2
    return planes[:, top : top + size[0], left : left + size[1]]
