"""Decodes and resizes images with Pillow and NumPy, to the very bytes that OpenCV gives.

Caffe's tools read images through OpenCV, but netc cannot depend on it: each of its distributions
owns the folder `cv2`, so installing one overwrites the user's.
"""

from __future__ import annotations

import io
import math
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from netc.ir import Array
from netc.support import limits
from netc.support.diagnostics import error

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

Size = tuple[int, int]  # height and width

_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "TIFF", "WEBP", "AVIF", "JPEG2000")
_ORIENTATION, _EXTRA_SAMPLES = 0x0112, 0x0152  # tags of EXIF and TIFF
_RESIZE_ONE = 2048  # the weights of `cv2.resize` have 11 bits after the point

# Each of OpenCV's decoders makes grey in its own fixed point: red, green, blue, and what rounds.
_GREY_OF_CODECS = (9798, 19234, 3736, 16384)
_GREY_OF_CVTCOLOR = (9798, 19235, 3735, 16384)
_GREY_OF_LIBPNG = (9797, 19234, 3737, 16384)


def decode(path: Path, data: memoryview, *, is_colour: bool = True) -> Array:
    """Returns what `cv2.imread` does: bytes by height, width and channel, in the order BGR."""
    from PIL import Image, UnidentifiedImageError

    Image.MAX_IMAGE_PIXELS = limits.IMAGE_PIXELS // 2  # Pillow refuses at twice this number
    try:
        with warnings.catch_warnings(action="ignore"):
            image = _open(data)
            pixels = _upright(_pixels(image, data, is_colour), image)
    except Image.DecompressionBombError:
        raise error("limit", f"`{path}` has more than {limits.IMAGE_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        message = f"cannot read `{path}`: it is no array, and no image in a format that netc reads"
        raise error("cannot-read", message, help="convert it to PNG") from None
    except (OSError, ValueError, SyntaxError, EOFError) as fault:
        raise error("cannot-read", f"cannot read the image `{path}`: {fault}") from None
    if is_colour and pixels.shape[2] == 1:
        return pixels.repeat(3, axis=2)
    return pixels[..., ::-1]


def resize(pixels: Array, size: Size) -> Array:
    """Returns what `cv2.resize` does for bytes by height, width and channel: a bilinear blend."""
    height, width, channels = pixels.shape
    if pixels.strides[2] < 0:  # as `decode` gives them; NumPy copies such rows byte by byte
        return resize(pixels[..., ::-1], size)[..., ::-1]
    rows, row_weights = _taps(height, size[0], clamps_weights=False)
    columns, weights = _taps(width, size[1], clamps_weights=True)
    places = (columns[..., None] * channels + np.arange(channels)).reshape(2, -1)
    weights, blend = weights.repeat(channels, axis=1), 2
    for indices, row_weight in zip(rows, row_weights, strict=True):
        lines = pixels[indices].reshape(size[0], -1)
        left, right = (lines.take(places[i], axis=1) * weights[i] for i in (0, 1))
        blend = blend + (((left + right) >> 4) * row_weight[:, None] >> 16)
    return np.asarray(blend >> 2, np.uint8).reshape(*size, channels)


def _taps(before: int, after: int, *, clamps_weights: bool) -> tuple[Array, Array]:
    """The two source positions of each new one, and their weights in fixed point."""
    centres = ((np.arange(after) + 0.5) * (1 / (after / before)) - 0.5).astype(np.float32)
    if clamps_weights:
        centres = centres.clip(0, before - 1)
    first = np.floor(centres)
    weights = np.rint(np.stack([1 - (centres - first), centres - first]) * _RESIZE_ONE)
    positions = np.stack([first, first + 1]).clip(0, before - 1)
    return positions.astype(np.intp), weights.astype(np.int32)


def _open(data: memoryview) -> ImageFile:
    from PIL import Image

    return Image.open(io.BytesIO(data), formats=_FORMATS)


def _pixels(image: ImageFile, data: memoryview, is_colour: bool) -> Array:
    """Bytes by height, width and channel: red, green and blue, or one channel of grey."""
    if image.format in ("JPEG", "MPO") and not is_colour:
        image.draft("L", None)  # the luma as it is stored
    samples = _samples(image, data)
    if image.format == "PNG" and not is_colour and samples.shape[2] == 3:
        samples = _grey_of_png(samples, image.info)
    if samples.itemsize == 2:
        is_rounded = image.format == "TIFF" and samples.shape[2] > 1
        samples = ((samples + np.int32(128)) // 257 if is_rounded else samples >> 8).astype("u1")
    if samples.shape[2] == 4:
        samples = _without_fourth_channel(samples.astype(np.int32), image)
    if is_colour or samples.shape[2] == 1:
        return samples
    by_cvtcolor = image.format in ("GIF", "WEBP", "AVIF", "JPEG2000")
    return _grey(samples, _GREY_OF_CVTCOLOR if by_cvtcolor else _GREY_OF_CODECS)


def _samples(image: ImageFile, data: memoryview) -> Array:
    """The file's numbers, of 8 or 16 bits: grey, RGB, CMYK, or a TIFF's RGBA."""
    tiles = list(image.tile)
    if image.mode == "F" or (image.mode == "I" and image.format != "PPM"):
        raise ValueError("its pixels are not of 8 or 16 bits")
    if image.format == "PPM" and image.mode != "1" and tiles[0].codec_name != "raw":
        return _netpbm_samples(image, data)
    if image.format == "GIF" and "transparency" in image.info:  # OpenCV shows the background there
        indices = np.asarray(image)
        shown = np.where(
            indices == image.info["transparency"], image.info.get("background", 0), indices
        )
        image.putdata(shown.ravel())
    if image.mode.startswith("I"):
        return np.asarray(image, np.uint16)[..., None]
    if image.mode in ("1", "L", "LA"):
        return np.asarray(image.convert("L"))[..., None]
    has_four = image.mode == "CMYK" or (image.mode == "RGBA" and _states_alpha(image))
    samples = np.asarray(image if has_four or image.mode == "RGB" else image.convert("RGB"))
    if tiles and _layout(tiles[0].args).startswith(("RGB;16", "RGBA;16")):
        samples = samples.astype(np.uint16) << 8 | _low_bytes(data)[..., : samples.shape[2]]
    return samples


def _netpbm_samples(image: ImageFile, data: memoryview) -> Array:
    """Pillow would stretch them to the stated maximum. OpenCV does that only to bytes in text."""
    tile: Any = image.tile[0]
    most, shape = tile.args[-1], (image.height, image.width, len(image.getbands()))
    dtype, count = ">u2" if most > 255 else "u1", math.prod(shape)
    if tile.codec_name == "ppm":
        return np.frombuffer(data, dtype, count, tile.offset).reshape(shape)
    words = re.sub(rb"#.*", b"", data[tile.offset :]).split()[:count]
    numbers = np.array([min(int(word), most) for word in words])
    return np.asarray(numbers if most > 255 else numbers * 255 // most, dtype).reshape(shape)


def _states_alpha(image: ImageFile) -> bool:
    """Whether it is a TIFF that says that its fourth channel is alpha."""
    return image.format == "TIFF" and _EXTRA_SAMPLES in image.getexif()


def _layout(arguments: Any) -> str:
    """Pillow's name for how a tile's bytes are laid out, such as `RGB;16B`."""
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _low_bytes(data: memoryview) -> Array:
    """Pillow keeps the high byte of 16-bit colour, so this decodes with the bytes swapped."""
    image = _open(data)
    layout = _layout(image.tile[0].args)
    swapped = layout[:-1] + ("L" if layout.endswith("B") else "B")
    image.tile = [
        tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
        for tile in image.tile
    ]
    return np.asarray(image)


def _without_fourth_channel(samples: Array, image: ImageFile) -> Array:
    """Turns CMYK or RGBA into RGB."""
    colour, fourth = samples[..., :3], samples[..., 3:]
    if image.mode == "RGBA":  # libtiff blends with black, where other decoders drop the alpha
        rgb = (colour * fourth + 127) // 255
    elif image.format == "TIFF":
        rgb = (255 - colour) * (255 - fourth) // 255
    else:
        rgb = 255 - fourth - (colour * (255 - fourth) >> 8)
    return np.asarray(rgb, np.uint8)


def _grey(rgb: Array, weights: tuple[int, ...]) -> Array:
    red, green, blue = (rgb[..., i : i + 1] * np.uint32(weights[i]) for i in range(3))
    return np.asarray((red + green + blue + weights[3]) >> 15, rgb.dtype)


def _grey_of_png(rgb: Array, info: dict[Any, Any]) -> Array:
    """libpng mixes in linear light if the file states a gamma. If not, it truncates 8 bits."""
    gamma = 0.45455 if "srgb" in info else info.get("gamma") or 1
    if 0.95 <= gamma <= 1.05:
        return _grey(rgb, _GREY_OF_LIBPNG if rgb.itemsize == 2 else (*_GREY_OF_LIBPNG[:3], 0))
    white = np.iinfo(rgb.dtype).max
    to_linear, from_linear = (
        np.floor((np.arange(white + 1) / white) ** power * white + 0.5).astype(rgb.dtype)
        for power in (1 / gamma, gamma)
    )
    mixed = from_linear[_grey(to_linear[rgb], _GREY_OF_LIBPNG)]
    return np.where((rgb == rgb[..., :1]).all(axis=2, keepdims=True), rgb[..., :1], mixed)


def _upright(pixels: Array, image: ImageFile) -> Array:
    """Applies the EXIF orientation. Pillow has turned a TIFF, and OpenCV ignores that of XMP."""
    from PIL import Image

    exif = Image.Exif()
    try:
        exif.load(image.info.get("exif", b""))
    except (SyntaxError, ValueError):  # damaged metadata does not spoil the picture
        return pixels
    orientation = exif.get(_ORIENTATION)
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    down, across = (-1 if orientation in each else 1 for each in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return pixels[::down, ::across]
