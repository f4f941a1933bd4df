"""SSD's two layers, as SSD, RefineDet, TextBoxes, FaceBoxes and OpenCV read them."""

from __future__ import annotations

import math
from itertools import product
from typing import Any, NamedTuple

from netc.frontends.caffe.forks import FACEBOXES, TEXTBOXES
from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.layers.yolo import FIRST_PORT_FIELDS, first_port_output
from netc.frontends.caffe.registry import lowers
from netc.ir import Value, ops
from netc.ir.types import FLT_MAX

_OPENCV_FIELDS = ("offset_h", "offset_w", "width", "height")
# FaceBoxes repeats the square of these two sizes, this many pixels from the centre on each axis.
_DENSER = {32: (-16.0, -8.0, 0.0, 8.0), 64: (-16.0, 0.0)}


class _Prior(NamedTuple):
    size: tuple[float, float]
    pixel_shift: tuple[float, float] = (0.0, 0.0)


@lowers("PriorBox", "prior_box_param", fork="SSD, TextBoxes, FaceBoxes, OpenCV")
def prior_box(layer: Layer, features: Value, image: Value) -> Value:
    param, is_textboxes = layer.param, layer.context.net.fork == TEXTBOXES
    for name in ("min_size", "max_size", "aspect_ratio", "variance", "width", "height"):
        if not all(0 < number < math.inf for number in param[name]):
            raise layer.error(f"needs every `{name}` to be positive", name)
    if len(param.variance) not in (0, 1, 4):
        raise layer.error("needs one `variance` or four", "variance")
    is_opencv = any(map(param.has, _OPENCV_FIELDS))
    centres = _centres(layer, is_textboxes or param.denser_prior_boxes)
    pairs = list(product(_priors(layer, is_opencv), centres))
    cell_shifts = tuple(centre for _, centre in pairs)
    pixel_shifts = tuple(prior.pixel_shift for prior, _ in pairs)
    op = ops.PriorBox(
        tuple(prior.size for prior, _ in pairs),
        tuple(param.variance or [0.1]),
        param.offset,
        param.clip if param.has("clip") else is_opencv or is_textboxes,
        _both_axes(layer, "step", "step"),
        _both_axes(layer, "img_size", "img"),
        cell_shifts if any(map(any, cell_shifts)) else (),
        pixel_shifts if any(map(any, pixel_shifts)) else (),
    )
    return op(features, image)


def _priors(layer: Layer, is_opencv: bool) -> list[_Prior]:
    param = layer.param
    if param.width or param.height:
        if len(param.width) != len(param.height) or param.min_size or param.aspect_ratio:
            raise layer.error("needs a `height` for each `width`, and no other sizes", "width")
        return [_Prior(size) for size in zip(param.width, param.height, strict=True)]
    if not param.min_size or len(param.max_size) not in (0, len(param.min_size)):
        raise layer.error("needs `min_size`, and one `max_size` for each or none", "max_size")
    ratios = [1.0]
    for ratio in param.aspect_ratio:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if param.flip else [ratio]
    sides, longer = param.min_size, param.max_size
    if not is_opencv:  # SSD drops the fraction of both sizes
        sides, longer = ([float(int(size)) for size in sizes] for sizes in (sides, longer))
    priors = []
    for i, side in enumerate(sides):
        priors += _squares(layer, side)
        if longer:
            mean = math.sqrt(side * longer[i])
            priors.append(_Prior((mean, mean)))
        priors += [_Prior((side * math.sqrt(r), side / math.sqrt(r))) for r in ratios[1:]]
    return priors


def _squares(layer: Layer, side: float) -> list[_Prior]:
    if layer.context.net.fork == FACEBOXES:
        shifts = _DENSER.get(int(side), (0.0,))
        return [_Prior((side - 1, side - 1), (x, y)) for y in shifts for x in shifts]
    return [_Prior((side / 2, side / 2) if layer.param.reduce_boxes else (side, side))]


def _centres(layer: Layer, has_lower_twin: bool) -> list[tuple[float, float]]:
    """Where each box stands, in cells right and down from `offset`."""
    param = layer.param
    if not (param.offset_h or param.offset_w):
        return [(0.0, 0.0), (0.0, 0.5)] if has_lower_twin else [(0.0, 0.0)]
    if param.has("offset") or not len(param.offset_h) == len(param.offset_w) <= 2:
        predicate = "needs one or two of both `offset_h` and `offset_w`, and then no `offset`"
        raise layer.error(predicate, "offset_h")
    centres = zip(param.offset_w, param.offset_h, strict=True)
    return [(x - param.offset, y - param.offset) for x, y in centres]


def _both_axes(layer: Layer, name: str, stem: str) -> tuple[Any, Any] | None:
    if layer.param.has(f"{stem}_h") or layer.param.has(f"{stem}_w"):
        return layer.positive(f"{stem}_h"), layer.positive(f"{stem}_w")
    return (layer.positive(name),) * 2 if layer.param.has(name) else None


@lowers("DetectionOutput", "detection_output_param", fork="SSD, RefineDet, OpenCV, caffe-yolov2")
def detection_output(layer: Layer, first: Value, *more: Value) -> Value:
    if not more and layer.param.biases:
        return first_port_output(layer, first)
    if not 2 <= len(more) <= 4:
        predicate = f"takes 3 bottoms and at most 5, but has {len(more) + 1}"
        raise layer.error(predicate, code="wrong-arity")
    layer.reject(FIRST_PORT_FIELDS, "the YOLO decoder of this name, with one bottom,")
    param, nms, classes = layer.param, layer.param.nms_param, layer.positive("num_classes")
    if not (0 <= nms.nms_threshold <= 1 and 0 < nms.eta <= 1):
        raise layer.error("needs `nms_threshold` and `eta` between 0 and 1", "nms_param")
    if 0 in (nms.top_k, param.keep_top_k) or (classes, param.background_label_id) == (1, 0):
        raise layer.error("would keep no detection: see `top_k`, `keep_top_k` and `num_classes`")
    if param.clip and not param.normalized_bbox:
        raise layer.error("can `clip` only normalised boxes", "clip", code="unsupported")
    refining = _refining(layer, more[2:])
    op = ops.DetectionOutput(
        layer.count(),
        classes,
        param.background_label_id,
        param.code_type,
        nms.nms_threshold,
        min_score=param.confidence_threshold if param.has("confidence_threshold") else -FLT_MAX,
        top_k=nms.top_k if nms.top_k > 0 else None,
        keep_top_k=param.keep_top_k if param.keep_top_k > 0 else None,
        eta=nms.eta,
        shared_location=param.share_location,
        variance_in_target=param.variance_encoded_in_target,
        clip=param.clip,
        min_objectness=param.objectness_score if refining else 0.0,
        in_pixels=not param.normalized_bbox,
        group_by_classes=param.group_by_classes,
        early=layer.context.net.fork == TEXTBOXES,
    )
    return op(first, *more[:2], *refining)


def _refining(layer: Layer, extra: tuple[Value, ...]) -> tuple[Value, ...]:
    """RefineDet's fourth and fifth bottoms. In SSD, a fourth is the image to draw on."""
    if len(extra) == 1 and extra[0].rank == 4 and not layer.param.has("objectness_score"):
        return ()
    if len(extra) == 2 and not layer.param.share_location:
        raise layer.error("can refine its priors only with `share_location`", "share_location")
    return extra
