"""A detector's boxes on the image that it was given."""

from __future__ import annotations

import colorsys
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from netc.ir import Array
from netc.support.diagnostics import error, printable
from netc.tools.run.digest import in_pixels
from netc.tools.verify.tasks.boxes import Box

_GOLDEN_RATIO = 0.618  # steps of it keep the hues of neighbouring classes apart
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw(picture: Array, boxes: Sequence[Box], names: Mapping[int, str]) -> None:
    """In place. The best box is drawn last, and so lies on top."""
    height, width = picture.shape[:2]
    line = max(round(max(height, width) / 400), 1)
    size = 0.3 + 0.15 * line
    for box in reversed(boxes):
        if box.image != 0 or not np.isfinite(box).all():
            continue
        corners = np.clip(in_pixels(box, picture), 0, [width - 1, height - 1] * 2)
        left, top, right, bottom = (round(float(x)) for x in corners)
        colour = [255 * x for x in colorsys.hsv_to_rgb(box.label * _GOLDEN_RATIO % 1, 0.7, 1)]
        cv2.rectangle(picture, (left, top), (right, bottom), colour, line)

        caption = printable(f"{names.get(int(box.label), int(box.label))} {box.score:.2f}")
        (across, up), down = cv2.getTextSize(caption, _FONT, size, 1)
        left, top = max(min(left, width - across), 0), max(top, up + down)
        cv2.rectangle(picture, (left, top - up - down), (left + across, top), colour, cv2.FILLED)
        cv2.putText(picture, caption, (left, top - down), _FONT, size, (0, 0, 0), 1, cv2.LINE_AA)


def encode(picture: Array, path: Path) -> bytes:
    """In the format that the suffix names, or else as PNG."""
    try:
        return cv2.imencode(path.suffix or ".png", picture)[1].tobytes()
    except cv2.error:
        message = f"cannot write `{path}`: OpenCV has no such format"
        raise error("cannot-write", message, help="name a `.png` or a `.jpg`") from None
