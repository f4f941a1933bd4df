"""A sample as the model saw it, small enough to lie inside the page."""

from __future__ import annotations

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from netc.ir import Array
from netc.tools.verify.comparison import Exhibit
from netc.tools.verify.tasks.classes import Segmenter
from netc.tools.verify.tasks.detector import Detector
from netc.tools.verify.tasks.task import first_image

_LONGEST_SIDE = 480
_MARK = (255, 0, 110, 255)  # red, green, blue and alpha


def of(exhibit: Exhibit, is_rgb: bool) -> dict[str, Any] | None:
    """The first image of the batch, and a mask of the pixels whose class changed."""
    if (image := first_image(exhibit.inputs)) is None:
        return None
    pixels = _pixels(image)
    height, width = pixels.shape[:2]
    picture = Image.fromarray(pixels if is_rgb else pixels[..., ::-1])
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    mask = _changed_pixels(exhibit)
    return {
        "image": _encoded(picture, "jpeg"),
        "mask": None if mask is None else _encoded(Image.fromarray(mask), "png"),
        "width": width,
        "height": height,
        "extents": {
            task.name: task.extent(exhibit.inputs)
            for task in exhibit.agreements
            if isinstance(task, Detector)
        },
    }


def _pixels(image: Array) -> Array:
    """Three channels of bytes. What is not in the range of pixels is stretched to it."""
    image = np.nan_to_num(image.astype(np.float64), posinf=0, neginf=0)
    low, high = image.min(), image.max()
    if low < 0 or not 1 < high <= 255:
        image = (image - low) * 255 / ((high - low) or 1)
    return np.ascontiguousarray(np.broadcast_to(image, (*image.shape[:2], 3)), np.uint8)


def _changed_pixels(exhibit: Exhibit) -> Array | None:
    for task in (task for task in exhibit.agreements if isinstance(task, Segmenter)):
        ours, theirs = exhibit.expected[task.output], exhibit.found[task.output]
        if ours.ndim == 4 and ours.shape == theirs.shape:
            differs = (task.ranking(ours) != task.ranking(theirs))[0, 0].reshape(ours.shape[2:])
            return np.where(differs[..., None], _MARK, 0).astype(np.uint8)
    return None


def _encoded(picture: Image.Image, kind: str) -> str:
    picture.save(file := io.BytesIO(), kind, quality=95)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
