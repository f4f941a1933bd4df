"""The layers of MS-CNN and Cascade R-CNN. They give lists as [count, values, 1, 1]."""

from __future__ import annotations

import math
from typing import Any

from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.layers.rcnn import padded_regions, regions
from netc.frontends.caffe.registry import lowers
from netc.ir import Ints, Value, ops
from netc.ir.types import FLT_MAX
from netc.support.diagnostics import error

_Fields = tuple[tuple[tuple[int, int], ...], ...]


@lowers("BoxOutput", "box_output_param", "bbox_reg_param", fork="MS-CNN")
def box_output(layer: Layer, first: Value, *more: Value) -> list[Value]:
    param, maps = layer.param, (first, *more)
    for name in ("field_h", "field_w", "downsample_rate"):
        if len(param[name]) != len(maps) or 0 in param[name]:
            raise layer.error(f"needs a positive `{name}` for each bottom", name)
    fields = tuple((size,) for size in zip(param.field_w, param.field_h, strict=True))
    op = ops.BoxOutput(*_proposing(layer, tuple(param.downsample_rate), fields))
    return _tops(layer, op.apply(*maps))


@lowers("BoxGroupOutput", "box_group_output_param", "bbox_reg_param", fork="Cascade R-CNN")
def box_group_output(layer: Layer, scores: Value, deltas: Value, *more: Value) -> list[Value]:
    groups, maps = layer.param.box_group_param, (scores, deltas, *more)
    is_whole = all(g.stride and 0 < len(g.field_h) == len(g.field_w) for g in groups)
    if 2 * len(groups) != len(maps) or not is_whole:
        predicate = (
            "needs a `box_group_param` with `stride` and the field sizes for each pair of bottoms"
        )
        raise layer.error(predicate, "box_group_param")
    fields = tuple(tuple(zip(group.field_w, group.field_h, strict=True)) for group in groups)
    op = ops.BoxGroupOutput(*_proposing(layer, tuple(group.stride for group in groups), fields))
    return _tops(layer, op.apply(*maps))


def _proposing(layer: Layer, strides: Ints, fields: _Fields) -> tuple[Any, ...]:
    """The attributes that the two proposing ops share."""
    param = layer.param
    if param.nms_type not in ("IOU", "IOMU", "IOFU"):
        raise layer.error("needs `nms_type` to be `IOU`, `IOMU` or `IOFU`", "nms_type")
    return (
        *_statistics(layer),
        layer.count(),
        strides,
        fields,
        1 / layer.positive("field_xyr"),
        layer.positive("field_whr"),
        param.fg_thr,
        param.min_size,
        param.max_nms_num or None,
        param.max_post_nms_num or None,
        param.iou_thr,
        param.nms_type,
    )


def _tops(layer: Layer, lists: tuple[Value, ...]) -> list[Value]:
    return [x.reshape(*x.shape, 1, 1) for x in lists[: max(len(layer.tops), 1)]]


def _statistics(layer: Layer) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The mean and the deviation of the deltas. They count only if both are given."""
    param = layer.message.bbox_reg_param
    if not (param.bbox_mean and param.bbox_std):
        return (0.0,) * 4, (1.0,) * 4
    if not len(param.bbox_mean) == len(param.bbox_std) == 4:
        message = f"{layer.origin} needs four each of `bbox_mean` and `bbox_std`"
        raise error("bad-parameter", message, param.whole)
    return tuple(param.bbox_mean), tuple(param.bbox_std)


@lowers("DecodeBBox", "bbox_reg_param", fork="MS-CNN")
def decode_boxes(layer: Layer, deltas: Value, rois: Value) -> Value:
    """Lowers DecodeBBox, skipping the first four deltas, which are the background's."""
    rois = regions(rois)
    deltas = deltas.reshape(rois.shape[0], 8).slice(1, 4, 8)
    return ops.DecodeBoxes(*_statistics(layer))(deltas, rois).reshape(*rois.shape, 1, 1)


@lowers("ROIAlign", "roi_pooling_param", fork="Cascade R-CNN")
def roi_align(layer: Layer, x: Value, rois: Value) -> Value:
    """Lowers Cascade R-CNN's ROIAlign. Mask R-CNN's, whose ROIs are [R, 5], is refused."""
    is_cascade = layer.param.has("pad_ratio") or rois.rank == 4
    if not is_cascade:
        predicate = "could be Mask R-CNN's, and netc knows only Cascade R-CNN's"
        advice = "write `pad_ratio: 0` if it is Cascade R-CNN's; the other needs a `--plugin`"
        raise layer.error(predicate, code="ambiguous-fork", help=advice)
    bins = layer.positive("pooled_h"), layer.positive("pooled_w")
    layer.check_size(bins, "each region")
    return ops.RoiCorners(bins, layer.param.spatial_scale)(x, padded_regions(layer, rois))


@lowers("ScaleRoute", "scale_route_param", fork="Cascade R-CNN")
def scale_route(layer: Layer, rois: Value, *more: Value) -> list[Value]:
    param = layer.param
    bounds = [layer.positive(name) for name in ("low_scale", "high_scale") if param.has(name)]
    middle = math.prod(bounds) ** (1 / len(bounds)) if bounds else 1.0
    op = ops.ScaleRoute(layer.count(), param.low_scale, param.high_scale or FLT_MAX, middle)
    return [x.reshape(*x.shape, *[1] * (4 - x.rank)) for x in op.apply(regions(rois), *more)]
