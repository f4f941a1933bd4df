"""Draws a detector's boxes on the image that it was given."""

from __future__ import annotations

import colorsys
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from netc.ir import Array
from netc.support.diagnostics import error, printable
from netc.tools.run.digest import in_pixels
from netc.tools.verify.tasks.boxes import Box

_GOLDEN_RATIO = 0.618  # steps of it keep the hues of neighbouring classes apart


def drawn(
    picture: Array, detections: Iterable[tuple[Sequence[Box], Mapping[int, str]]], path: Path
) -> bytes:
    """Returns the file of a BGR picture with boxes and their classes' names. PNG is the default."""
    image = Image.fromarray(picture[..., ::-1])
    for boxes, names in detections:
        for box in reversed(boxes):  # so that the best lies on top
            if box.image == 0 and np.isfinite(box).all():
                caption = f"{names.get(int(box.label), int(box.label))} {box.score:.2f}"
                _draw_box(image, in_pixels(box, picture), box.label, printable(caption))
    format = Image.registered_extensions().get(path.suffix.lower() or ".png")
    try:
        image.save(file := io.BytesIO(), format, quality=95)
    except (KeyError, ValueError, OSError):
        message = f"cannot write `{path}`: netc writes no picture in that format"
        raise error("cannot-write", message, help="name a `.png` or a `.jpg`") from None
    return file.getvalue()


def _draw_box(image: Image.Image, corners: list[float], label: float, caption: str) -> None:
    line = max(round(max(image.size) / 400), 1)
    inside = np.clip(np.reshape(corners, (2, 2)), 0, np.subtract(image.size, 1))
    left, top, right, bottom = np.sort(inside, axis=0).round().astype(int).ravel().tolist()
    colour = tuple(round(255 * x) for x in colorsys.hsv_to_rgb(label * _GOLDEN_RATIO % 1, 0.7, 1))
    pen = ImageDraw.Draw(image)
    pen.rectangle((left, top, right, bottom), outline=colour, width=line)

    font = ImageFont.load_default(7 + 4 * line)
    _, _, width, height = font.getbbox(caption)
    left, top = max(min(left, image.width - width), 0), max(top - height - line, 0)
    pen.rectangle((left, top, left + width, top + height + line), fill=colour)
    pen.text((left, top), caption, "black", font)
