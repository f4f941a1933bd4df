"""A sample as the model saw it, small enough to lie inside the page."""

from __future__ import annotations

import base64
from typing import Any

import numpy as np

from netc.ir import Array
from netc.tools.verify.comparison import Exhibit
from netc.tools.verify.tasks.classes import Segmenter

_LONGEST_SIDE = 480
_MARK = (110, 0, 255, 255)  # blue, green, red and alpha


def of(exhibit: Exhibit, is_rgb: bool) -> dict[str, Any] | None:
    """The first image of the batch, and a mask of the pixels whose class changed."""
    import cv2

    pixels = next((x for x in map(_pixels, exhibit.inputs.values()) if x is not None), None)
    if pixels is None:
        return None
    height, width = pixels.shape[:2]
    if (shrink := _LONGEST_SIDE / max(height, width)) < 1:
        size = max(round(width * shrink), 1), max(round(height * shrink), 1)
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    mask = _changed_pixels(exhibit)
    return {
        "image": _encoded(pixels[..., ::-1] if is_rgb else pixels, "jpeg"),
        "mask": None if mask is None else _encoded(mask, "png"),
        "width": _LONGEST_SIDE,
        "height": round(_LONGEST_SIDE * height / width),
    }


def _pixels(array: Array) -> Array | None:
    """Bytes by height, width and channel. What is not in the range of pixels is stretched to it."""
    if array.ndim != 4:
        return None
    image = array[0].transpose(1, 2, 0) if array.shape[1] in (1, 3) else array[0]
    if image.shape[2] not in (1, 3):
        return None
    image = np.nan_to_num(image.astype(np.float64), posinf=0, neginf=0)
    low, high = image.min(), image.max()
    if low < 0 or not 1 < high <= 255:
        image = (image - low) * 255 / ((high - low) or 1)
    return np.ascontiguousarray(np.broadcast_to(image, (*image.shape[:2], 3)), np.uint8)


def _changed_pixels(exhibit: Exhibit) -> Array | None:
    for task in exhibit.agreements:
        ours, theirs = exhibit.expected[task.output], exhibit.found[task.output]
        if isinstance(task, Segmenter) and ours.ndim == 4 and ours.shape == theirs.shape:
            differs = (task.ranking(ours) != task.ranking(theirs))[0, 0].reshape(ours.shape[2:])
            return np.where(differs[..., None], _MARK, 0).astype(np.uint8)
    return None


def _encoded(pixels: Array, kind: str) -> str:
    import cv2

    data = cv2.imencode(f".{kind}", np.ascontiguousarray(pixels))[1]
    return f"data:image/{kind};base64,{base64.b64encode(data.tobytes()).decode()}"
