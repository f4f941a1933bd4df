"""Writes PriorBox, by working out the fields that give an op's boxes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from netc.ir import Value, ops
from netc.targets.caffe.builder import Builder, Top, spells

Sizes = tuple[tuple[float, float], ...]


def _fits(op: ops.PriorBox, features: Value, image: Value) -> bool:
    """A net that BVLC Caffe could run gets a constant instead, and so does FaceBoxes."""
    types = {node.origin.type for node in features.graph.source.nodes}
    return not op.pixel_shifts and bool(types & {"DetectionOutput", "Permute"})


@spells(ops.PriorBox, "PriorBox", _fits)
def _prior_box(net: Builder, op: ops.PriorBox, features: Value, image: Value) -> Top:
    fields = {"offset": op.offset, "variance": op.variance, "clip": op.clip}
    if op.step:
        fields |= {"step_h": op.step[0], "step_w": op.step[1]}
    if op.image_size:
        fields |= {"img_h": op.image_size[0], "img_w": op.image_size[1]}
    as_ssd = None if op.cell_shifts else _ssd_fields(op.sizes, 2) or _ssd_fields(op.sizes, 1)
    return net("PriorBox", features, image, **fields | (as_ssd or _opencv_fields(op)))


def _ssd_fields(sizes: Sizes, squares: int) -> dict[str, Any] | None:
    """The fields for which each `min_size` gives so many squares, and then a box for each ratio."""
    oblongs = [width / height for width, height in sizes if width != height]
    count, spare = divmod(len(sizes) - len(oblongs), squares)
    if spare or not count or len(oblongs) % count:
        return None
    ratios, period = oblongs[: len(oblongs) // count], len(sizes) // count
    shorter = [round(width) for width, _ in sizes[::period]]
    longer = [round(w * w / (m or 1)) for (w, _), m in zip(sizes[1::period], shorter, strict=False)]
    rebuilt = []
    for i, side in enumerate(shorter):
        rebuilt += [(side, side)] + [
            (math.sqrt(side * n),) * 2 for n in longer[i : i + squares - 1]
        ]
        rebuilt += [(side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in ratios]
    is_ordered = squares == 1 or all(a < b for a, b in zip(shorter, longer, strict=True))
    if not is_ordered or not np.allclose(rebuilt, sizes, rtol=1e-7):
        return None
    flip = len(ratios) % 2 == 0 and np.allclose(np.multiply(ratios[::2], ratios[1::2]), 1, 1e-7)
    return {
        "min_size": shorter,
        "max_size": longer if squares == 2 else [],
        "aspect_ratio": ratios[::2] if flip else ratios,
        "flip": flip,
    }


def _opencv_fields(op: ops.PriorBox) -> dict[str, Any]:
    """OpenCV's own fields, which list any sizes and centres."""
    centres = list(dict.fromkeys(op.cell_shifts or [(0.0, 0.0)]))
    width, height = zip(*op.sizes[:: len(centres)], strict=True)
    offset_w, offset_h = (np.array(centres).T + op.offset).tolist()
    centred = {"offset": None, "offset_w": offset_w, "offset_h": offset_h}
    return {"width": width, "height": height, **centred}
