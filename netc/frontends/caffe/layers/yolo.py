"""The three decoders that ports of YOLO end in."""

from __future__ import annotations

import math

import numpy as np

from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.registry import lowers
from netc.ir import Value, ops
from netc.ir.types import expect_rank, expect_shape

# What caffe-yolov2 put into SSD's block.
FIRST_PORT_FIELDS = ("side", "num_box", "coords", "nms_threshold", "biases")


@lowers("Yolov3DetectionOutput", "yolov3_detection_output_param", fork="MobileNet-YOLO")
def yolov3_output(layer: Layer, first: Value, *more: Value) -> Value:
    param, maps, boxes = layer.param, (first, *more), layer.positive("num_box")
    if param.gaussian_box:
        predicate = "has `gaussian_box`, on which the fork's CPU and GPU code disagree"
        raise layer.error(predicate, "gaussian_box", code="unsupported")
    if param.mask_group_num != len(maps):
        raise layer.error(
            f"needs a `mask_group_num` of {len(maps)}, one a bottom", "mask_group_num"
        )
    scales, group = param.anchors_scale[: len(maps)], len(param.mask) // len(maps)
    if len(scales) < len(maps) or 0 in scales:
        raise layer.error("needs a positive `anchors_scale` for each bottom", "anchors_scale")
    if group < boxes:
        raise layer.error(f"needs {boxes} of `mask` for each bottom", "mask")
    biases = _biases(layer, max(param.mask) + 1)
    anchors = []
    for i, scale in enumerate(scales):
        chosen = (biases[a] for a in param.mask[i * group : i * group + boxes])
        anchors.append(tuple((width / scale, height / scale) for width, height in chosen))
    thresholds = param.confidence_threshold, _just_below(param.nms_threshold)
    op = ops.YoloOutput(layer.count(), layer.positive("num_classes"), tuple(anchors), *thresholds)
    return op(*maps)


@lowers("YoloDetectionOutput", "yolo_detection_output_param", fork="MobileNet-YOLO")
def yolo_output(layer: Layer, first: Value, second: Value | None = None) -> Value:
    maps = [first] if second is None else [first, second]
    for x in maps:
        expect_rank(x.shape, 4)
        expect_shape(x.shape[2:], (x.shape[3],) * 2, "a map")
    return _second_version(layer, maps, layer.param.confidence_threshold, unsorted=False)


def first_port_output(layer: Layer, x: Value) -> Value:
    """Lowers the decoder of caffe-yolov2, which that fork calls `DetectionOutput`."""
    param, side = layer.param, layer.positive("side")
    expect_rank(x.shape, 4)
    expect_shape(x.shape, (1, x.shape[1], side, side), f"with the `side` {side}, the map")
    least = param.confidence_threshold if param.has("confidence_threshold") else 0.01
    return _second_version(layer, [x], least, unsorted=True)


def _second_version(layer: Layer, maps: list[Value], least: float, *, unsorted: bool) -> Value:
    anchors = (_biases(layer, layer.positive("num_box")),) * len(maps)
    thresholds = _just_below(least), _just_below(layer.param.nms_threshold)
    classes = layer.positive("num_classes")
    op = ops.YoloOutput(layer.count(), classes, anchors, *thresholds, True, unsorted, unsorted)
    return op(*maps)


def _biases(layer: Layer, count: int) -> tuple[tuple[float, float], ...]:
    biases = layer.param.biases[: 2 * count]
    if len(biases) < 2 * count or not all(0 < bias < math.inf for bias in biases):
        raise layer.error(f"needs {count} pairs of positive `biases`", "biases")
    if not 0 < layer.param.nms_threshold <= 1:
        raise layer.error("needs `nms_threshold` above 0 and at most 1", "nms_threshold")
    return tuple(zip(biases[::2], biases[1::2], strict=True))


def _just_below(threshold: float) -> float:
    """Turns the fork's >= into the op's >."""
    return float(np.nextafter(np.float32(threshold), np.float32(-np.inf)))
