"""The layers of Faster R-CNN and R-FCN."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.param_str import read_param_str
from netc.frontends.caffe.registry import lowers
from netc.ir import Value, ops
from netc.ir.ops.boxes import halves, joined
from netc.support.diagnostics import error

Anchors = tuple[tuple[float, ...], ...]


@lowers("ROIPooling", "roi_pooling_param", fork="Faster R-CNN, MS-CNN")
def roi_pooling(layer: Layer, x: Value, rois: Value) -> Value:
    bins = layer.positive("pooled_h"), layer.positive("pooled_w")
    return ops.RoiMaxPool(bins, layer.param.spatial_scale)(x, padded_regions(layer, rois))


@lowers("PSROIPooling", "psroi_pooling_param", fork="R-FCN")
def psroi_pooling(layer: Layer, x: Value, rois: Value) -> Value:
    op = ops.PSRoiPool(*map(layer.positive, ("output_dim", "group_size", "spatial_scale")))
    return op(x, regions(rois))


def regions(rois: Value) -> Value:
    """Returns the ROIs as R x 5. Older nets give them as R x 5 x 1 x 1."""
    return rois.reshape(rois.shape[0] if rois.rank else 1, 5)


def padded_regions(layer: Layer, rois: Value) -> Value:
    """Returns the ROIs with each side moved out by `pad_ratio` times the size, as in MS-CNN."""
    rois = regions(rois)
    if not layer.param.pad_ratio:
        return rois
    low, high = halves(rois.slice(1, 1, 5))
    margin = (high - low + 1) * layer.param.pad_ratio
    return joined(rois.slice(1, 0, 1), low - margin, high + margin)


@lowers("Proposal", "proposal_param", fork="PVANet, OpenCV")
def proposal(layer: Layer, scores: Value, deltas: Value, info: Value) -> Sequence[Value]:
    """Lowers the Proposal layer of PVANet or of OpenCV.

    PVANet's reads two scales from `info`. OpenCV's has fewer, and ignores `min_size`.
    """
    param, is_pvanet = layer.param, info.type.size != 3
    anchors = _anchors(layer, param.base_size, param.ratio, param.scale, lambda x: int(x + 0.5))
    settings = layer.positive("feat_stride"), param.min_size if is_pvanet else 0
    counts = layer.positive("pre_nms_topn"), layer.positive("post_nms_topn")
    op = ops.Proposal(layer.count(), anchors, *settings, *counts, param.nms_thresh, is_pvanet)
    tops = op.apply(scores, deltas, info)
    return tops[: max(len(layer.tops), 1)] if is_pvanet else _tops(layer, *tops)


@lowers(
    ("Python:rpn.proposal_layer.ProposalLayer", "Python:pylayer.proposal_layer.ProposalLayer"),
    "python_param",
    fork="Faster R-CNN, MNC",
)
def python_proposal(layer: Layer, scores: Value, deltas: Value, info: Value) -> list[Value]:
    stride, anchors = _python_anchors(layer, use_clip=0, clip_base=0)  # these two are for training
    before, after = (12000, 2000) if layer.is_training else (6000, 300)
    chosen = _configured(
        layer, pre_nms_topn=before, post_nms_topn=after, nms_thresh=0.7, min_size=16
    )
    counts = int(chosen["pre_nms_topn"]), int(chosen["post_nms_topn"])
    settings = stride, chosen["min_size"], *counts, chosen["nms_thresh"]
    return _tops(
        layer, *ops.Proposal(layer.count(), anchors, *settings).apply(scores, deltas, info)
    )


@lowers("Python:SSH.layers.proposal_layer.ProposalLayer", "python_param", fork="SSH")
def ssh_proposal(layer: Layer, scores: Value, deltas: Value, info: Value) -> list[Value]:
    """Lowers SSH's proposal layer, which has no NMS."""
    if layer.is_training:
        raise layer.error("is known to netc only in the TEST phase", code="unsupported")
    stride, anchors = _python_anchors(layer, base_size=16)
    chosen = _configured(layer, pre_nms_topn=1000, min_size=0)
    most = int(chosen["pre_nms_topn"])
    op = ops.Proposal(layer.count(), anchors, stride, chosen["min_size"], most, most, None)
    return _tops(layer, *op.apply(scores, deltas, info))


def _tops(layer: Layer, rois: Value, scores: Value) -> list[Value]:
    return [rois, scores.reshape(rois.shape[0], 1)] if len(layer.tops) == 2 else [rois]


def _configured(layer: Layer, **defaults: float) -> dict[str, float]:
    """Returns the defaults of the fork's configuration file, overridden by `--proposal`."""
    context = layer.context
    for name in sorted(context.options.proposal.keys() - defaults.keys()):
        raise error("bad-option", f"{layer.origin} has no `{name}` for `--proposal` to set")
    chosen = {**defaults, **context.options.proposal}
    spelt = ",".join(f"{name}={value:g}" for name, value in chosen.items())
    if not context.options.proposal:
        context.report.warn(
            "outside-settings",
            f"the settings of a Python `ProposalLayer` are not in the model; netc uses {spelt}",
            help="pass those of the model's configuration file as `--proposal NAME=VALUE`",
        )
    return chosen


def _python_anchors(layer: Layer, **more: int) -> tuple[int, Anchors]:
    """The stride and the anchors. `more` are the layer's other keys, with their defaults."""
    given = read_param_str(layer, feat_stride=int, ratios=(0.5, 1, 2), scales=(8, 16, 32), **more)
    base = given.get("base_size", 16)
    return given["feat_stride"], _anchors(layer, base, given["ratios"], given["scales"], round)


def _anchors(
    layer: Layer,
    base: int,
    ratios: Sequence[float],
    scales: Sequence[float],
    rounded: Callable[[float], int],
) -> Anchors:
    if not (ratios and scales and all(0 < number < math.inf for number in (*ratios, *scales))):
        raise layer.error("needs positive ratios and scales for its anchors")
    anchors, centre = [], (base - 1) / 2
    for ratio in ratios:
        width = rounded(math.sqrt(base * base / ratio))
        for scale in scales:
            x, y = ((side * scale - 1) / 2 for side in (width, rounded(width * ratio)))
            anchors.append((centre - x, centre - y, centre + x, centre + y))
    return tuple(anchors)
