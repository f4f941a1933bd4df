"""Telling a fork's layer or field that netc lacks from a slip of the user's."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher

from netc.formats.proto import Message
from netc.formats.proto.message import Fault

_LAYERS = {
    "CRF-RNN": "MultiStageMeanfield",
    "DeepLab": "DenseCRF DomainTransform ImageSegData SegAccuracy BiasChannel MatRead",
    "SSD": "MultiBoxLoss DetectionEvaluate",
    "Faster R-CNN": "SmoothL1Loss",
    "R-FCN": "BoxAnnotatorOHEM",
    "MNC": "ROIWarping MaskResize MaskPooling",
    "RRPN": "RotateROIPooling RotateROIAlign",
    "C3D": "Deconvolution3D Crop3D Stretch",
    "video-caffe": "NdDeconvolution",
    "FlowNet 2": "Correlation1D Accum FlowAugmentation GenerateAugmentationParameters L1Loss",
    "SphereFace": "MarginInnerProduct",
    "caffe-windows": "LabelSpecificAdd CenterLoss",
    "Ristretto": "ConvolutionRistretto DeconvolutionRistretto FcRistretto LRNRistretto",
    "MobileNet-YOLO": "Yolov3 RegionLoss YoloSeg SegmentationEvaluate",
    "caffe_ocr": "WarpCTCLoss",
}
_FIELDS = {
    "C3D 1.0": "kernel_depth temporal_stride temporal_pad filter_group",
    "TextBoxes++": "use_polygon",
    "DeepLab": "strict_dim",
    "caffe-windows": "normalize",
    "a port of Faster R-CNN": "anchor_scale max_rois iou_threshold",
    "a port of Mask R-CNN": "roi_align_param sampling_ratio",
}
_LEAST_LIKENESS = 0.82
_LEAST_LETTERS = 6  # shorter names are a letter apart by design: ELU and GELU, Slice and Splice


def guess_at_type(layer: Message, known: Iterable[str]) -> str:
    """Returns a hint that names the fork of an unknown type, or the type that it misspells."""
    if fork := _owner(layer.type, _LAYERS):
        return f"a layer of {fork}"
    has_own_block = any(fault.field.endswith("_param") for fault in layer.faults)
    if layer.type == "Python" or has_own_block:
        return ""
    word = layer.type.lower().replace("_", "")
    likeness, closest = max((_likeness(word, kind.lower()), kind) for kind in known)
    return f"did you mean `{closest}`?" if likeness >= _LEAST_LIKENESS else ""


def credited(fault: Fault) -> Fault:
    """Replaces a fault's spelling suggestion by the name of the fork that has the field."""
    fork = _owner(fault.field, _FIELDS)
    if not fork or fault.diagnostic.code != "unknown-field":
        return fault
    advice = f"{fork} has this field, and netc does not know what it does there; "
    advice += f"if it leaves the numbers alone, pass `--ignore-field {fault.field}`"
    return fault._replace(diagnostic=fault.diagnostic._replace(help=advice))


def _owner(name: str, table: Mapping[str, str]) -> str:
    """Returns the fork that has a name.

    Case is ignored, since V1 has `DENSE_CRF` for `DenseCRF`.
    """
    return next(
        (fork for fork, names in table.items() if name.lower() in names.lower().split()), ""
    )


def _likeness(word: str, kind: str) -> float:
    """Scores how likely a name is to misspell a known one.

    Forks name a variant by a prefix, a suffix or a number. A slip adds one letter at most.
    """
    is_variant = not word.startswith(kind[0]) or (kind in word and len(word) > len(kind) + 1)
    has_other_number = re.findall(r"\d", word) != re.findall(r"\d", kind)
    if is_variant or has_other_number or len(kind) < _LEAST_LETTERS:
        return float(word == kind)
    return SequenceMatcher(None, word, kind).ratio()
