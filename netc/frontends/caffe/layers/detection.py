"""The layers of SSD, Faster R-CNN and R-FCN."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.registry import lowers
from netc.ir import Value, ops
from netc.ir.types import FLT_MAX

_NUMBER = r"\d{1,6}(?:\.\d*)?"
_LIST = r"[\[(][\s\d.,]*[\])]|(?:-\s+[\d.]+\s*)+"
_SETTING = re.compile(rf"""["']?\b(\w+)["']?\s*:\s*(?:!!python/tuple\s*)?({_NUMBER}|{_LIST})""")


@lowers("PriorBox", "prior_box_param", fork="SSD")
def prior_box(layer: Layer, features: Value, image: Value) -> Value:
    param = layer.param
    for name in ("min_size", "max_size", "aspect_ratio", "variance"):
        if not all(0 < number < math.inf for number in param[name]):
            raise layer.error(f"needs every `{name}` to be positive", name)
    if not param.min_size or len(param.max_size) not in (0, len(param.min_size)):
        raise layer.error("needs `min_size`, and one `max_size` for each or none", "max_size")
    if len(param.variance) not in (0, 1, 4):
        raise layer.error("needs one `variance` or four", "variance")

    ratios = [1.0]
    for ratio in param.aspect_ratio:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if param.flip else [ratio]
    sizes: list[tuple[float, float]] = []
    for i, side in enumerate(map(int, param.min_size)):  # SSD drops the fraction of both sizes
        sizes.append((side / 2, side / 2) if param.reduce_boxes else (float(side), float(side)))
        if param.max_size:
            mean = math.sqrt(side * int(param.max_size[i]))
            sizes.append((mean, mean))
        sizes += [(side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in ratios[1:]]

    variance = tuple(param.variance or [0.1])
    step, size = _both_axes(layer, "step", "step"), _both_axes(layer, "img_size", "img")
    op = ops.PriorBox(tuple(sizes), variance, param.offset, param.clip, step, size)
    return op(features, image)


def _both_axes(layer: Layer, name: str, stem: str) -> tuple[Any, Any] | None:
    if layer.param.has(f"{stem}_h") or layer.param.has(f"{stem}_w"):
        return layer.positive(f"{stem}_h"), layer.positive(f"{stem}_w")
    return (layer.positive(name),) * 2 if layer.param.has(name) else None


@lowers("DetectionOutput", "detection_output_param", fork="SSD")
def detection_output(
    layer: Layer, offsets: Value, scores: Value, priors: Value, _image: Value | None = None
) -> Value:
    """A fourth bottom is the image to draw on."""
    param, nms, classes = layer.param, layer.param.nms_param, layer.positive("num_classes")
    if not (0 <= nms.nms_threshold <= 1 and 0 < nms.eta <= 1):
        raise layer.error("needs `nms_threshold` and `eta` between 0 and 1", "nms_param")
    if 0 in (nms.top_k, param.keep_top_k) or (classes, param.background_label_id) == (1, 0):
        raise layer.error("would keep no detection: see `top_k`, `keep_top_k` and `num_classes`")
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
    )
    return op(offsets, scores, priors)


@lowers("ROIPooling", "roi_pooling_param", fork="Faster R-CNN")
def roi_pooling(layer: Layer, x: Value, rois: Value) -> Value:
    bins = layer.positive("pooled_h"), layer.positive("pooled_w")
    return ops.RoiMaxPool(bins, layer.param.spatial_scale)(x, _regions(rois))


@lowers("PSROIPooling", "psroi_pooling_param", fork="R-FCN")
def psroi_pooling(layer: Layer, x: Value, rois: Value) -> Value:
    op = ops.PSRoiPool(*map(layer.positive, ("output_dim", "group_size", "spatial_scale")))
    return op(x, _regions(rois))


def _regions(rois: Value) -> Value:
    """Older nets give them as R x 5 x 1 x 1."""
    return rois.reshape(rois.shape[0] if rois.rank else 1, 5)


@lowers("Proposal", "proposal_param", fork="PVANet")
def proposal(layer: Layer, scores: Value, deltas: Value, info: Value) -> tuple[Value, ...]:
    param = layer.param
    anchors = _anchors(layer, param.base_size, param.ratio, param.scale, lambda x: int(x + 0.5))
    settings = layer.positive("feat_stride"), param.min_size
    counts = layer.positive("pre_nms_topn"), layer.positive("post_nms_topn")
    op = ops.Proposal(layer.count(), anchors, *settings, *counts, param.nms_thresh, pvanet=True)
    return op.apply(scores, deltas, info)[: max(len(layer.tops), 1)]


@lowers("Python:rpn.proposal_layer.ProposalLayer", "python_param", fork="Faster R-CNN")
def python_proposal(layer: Layer, scores: Value, deltas: Value, info: Value) -> list[Value]:
    """All but the stride and the scales lived in py-faster-rcnn's configuration."""
    settings = _settings(layer)
    anchors = _anchors(layer, 16, (0.5, 1, 2), settings.get("scales", (8, 16, 32)), round)
    counts = (12000, 2000) if layer.is_training else (6000, 300)
    op = ops.Proposal(layer.count(), anchors, int(settings["feat_stride"][0]), 16, *counts, 0.7)
    regions, confidences = op.apply(scores, deltas, info)
    return [regions, confidences.reshape(op.count, 1)] if len(layer.tops) == 2 else [regions]


def _settings(layer: Layer) -> dict[str, list[float]]:
    """`param_str` is YAML. It is matched, never evaluated."""
    text = layer.param.param_str
    settings = {
        name: [*map(float, re.findall(_NUMBER, value))] for name, value in _SETTING.findall(text)
    }
    rest = _SETTING.sub("", text).strip("{}, \t\r\n")
    is_known = settings.keys() <= {"feat_stride", "scales"}
    if rest or not is_known or len(settings.get("feat_stride", ())) != 1:
        predicate = "needs `param_str` to hold `feat_stride`, perhaps `scales`, and no more"
        raise layer.error(predicate, "param_str")
    return settings


def _anchors(
    layer: Layer,
    base: int,
    ratios: Sequence[float],
    scales: Sequence[float],
    rounded: Callable[[float], int],
) -> tuple[tuple[float, ...], ...]:
    if not (ratios and scales and all(0 < number < math.inf for number in (*ratios, *scales))):
        raise layer.error("needs positive ratios and scales for its anchors")
    anchors, centre = [], (base - 1) / 2
    for ratio in ratios:
        width = rounded(math.sqrt(base * base / ratio))
        for scale in scales:
            x, y = ((side * scale - 1) / 2 for side in (width, rounded(width * ratio)))
            anchors.append((centre - x, centre - y, centre + x, centre + y))
    return tuple(anchors)
