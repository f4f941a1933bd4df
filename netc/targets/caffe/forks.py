"""The ops that only a fork of Caffe has a layer for."""

from __future__ import annotations

import math

import numpy as np

from netc.ir import Value, ops
from netc.ir.types import FLT_MAX
from netc.targets.caffe import priors  # noqa: F401 (it adds a spelling)
from netc.targets.caffe.builder import Builder, Top, spells
from netc.targets.caffe.layers import plain
from netc.targets.caffe.primitives import sizes

FORKS = {
    "DetectionOutput": "SSD",
    "Interp": "DeepLab",
    "Normalize": "SSD",
    "Permute": "SSD",
    "PriorBox": "SSD",
    "PSROIPooling": "R-FCN",
    "ROIPooling": "Faster R-CNN",
    "ShuffleChannel": "ShuffleNet",
    "Upsample": "SegNet",
}

plain(ops.Transpose, "Permute", order="order")
plain(ops.ChannelShuffle, "ShuffleChannel", lambda op, x: x.rank == 4, group="groups")
plain(
    ops.PSRoiPool, "PSROIPooling", output_dim="channels", group_size="bins", spatial_scale="scale"
)


@spells(ops.L2Normalize, "Normalize", lambda op, x: op.axes in ((1,), tuple(range(1, x.rank))))
def _normalize(net: Builder, op: ops.L2Normalize, x: Value) -> Top:
    one = np.ones((), np.float32)
    top = net("Normalize", x, blobs=[one], across_spatial=len(op.axes) > 1, eps=op.eps)
    top.layer.message["param"] = [{"lr_mult": 0, "decay_mult": 0}]
    return top


@spells(ops.ResizeBilinear, "Interp")
def _interp(net: Builder, op: ops.ResizeBilinear, x: Value) -> Top:
    return net("Interp", x, height=op.size[0], width=op.size[1])


@spells(ops.MaxUnpool, "Upsample")
def _unpool(net: Builder, op: ops.MaxUnpool, x: Value, mask: Value) -> Top:
    return net("Upsample", x, mask, upsample_h=op.size[0], upsample_w=op.size[1])


@spells(ops.RoiMaxPool, "ROIPooling")
def _roi_pool(net: Builder, op: ops.RoiMaxPool, x: Value, rois: Value) -> Top:
    return net(
        "ROIPooling", x, rois, pooled_h=op.bins[0], pooled_w=op.bins[1], spatial_scale=op.scale
    )


def _is_ssd(op: ops.DetectionOutput, offsets: Value, scores: Value, *rest: Value) -> bool:
    return len(rest) == 1 and rest[0].shape[1] == 2 and not (op.in_pixels or op.early)


@spells(ops.DetectionOutput, "DetectionOutput", _is_ssd)
def _detection_output(net: Builder, op: ops.DetectionOutput, *operands: Value) -> Top:
    eta = None if op.eta == 1 else op.eta  # early versions of SSD lack the field
    return net(
        "DetectionOutput",
        *operands,
        num_classes=op.classes,
        share_location=op.shared_location,
        background_label_id=op.background,
        nms_param={"nms_threshold": op.nms_threshold, "top_k": op.top_k, "eta": eta},
        code_type=op.code,
        keep_top_k=op.keep_top_k or math.prod(sizes(operands[1].shape[1:])),  # OpenCV needs one
        variance_encoded_in_target=op.variance_in_target,
        confidence_threshold=op.min_score if op.min_score > -FLT_MAX else None,
        clip=op.clip or None,  # only OpenCV has these two fields
        group_by_classes=op.group_by_classes,
    )
