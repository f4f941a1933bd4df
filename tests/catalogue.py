"""One small network for each type of layer. `python tests/catalogue.py` rewrites their table."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from support import ROOT, WEIGHTS, blob, data, layer

import netc
from netc.frontends.caffe.registry import Registry

TARGETS = ("c", "onnx", "torch", "triton", "caffe2", "caffe")

_random = np.random.default_rng(0)
INPUTS = {
    "x": _random.normal(size=(2, 4, 6, 6)),
    "y": _random.normal(size=(2, 4, 6, 6)),
    "positive": _random.uniform(0.1, 1, (2, 4, 6, 6)),
    "small": _random.normal(size=(2, 4, 3, 3)),
    "gains": _random.normal(size=(2, 4, 1, 1)),
    "image": _random.normal(size=(1, 4, 6, 6)),
    "scores": _random.uniform(0.1, 1, (3, 4)),
    "others": _random.uniform(0.1, 1, (3, 4)),
    "confusion": _random.uniform(0, 1, (1, 1, 4, 4)),
    "labels": [1, 0, 1],
    "selector": [0, 1],
    "sequence": _random.normal(size=(3, 2, 4)),
    "cont": [[0, 0], [1, 1], [1, 0]],
    "cell": _random.normal(size=(1, 2, 3)),
    "gates": _random.normal(size=(1, 2, 12)),
    "flags": [[1, 0]],
    "rois": [[0, 0, 0, 5, 5], [1, 1, 2, 4, 5]],
    "offsets": _random.normal(size=(1, 12)),
    "confidences": _random.uniform(0, 1, (1, 6)),
    "priors": [[[0, 0, 0.5, 0.5, 0.1, 0.1, 0.5, 0.5, 0.5, 0.5, 1, 1], [0.1] * 12]],
    "objectness": _random.uniform(0, 1, (1, 6, 3, 3)),
    "deltas": _random.normal(0, 0.2, (1, 12, 3, 3)),
    "info": [[48, 48, 1, 1]],
    "flow": _random.integers(-8, 8, (2, 2, 6, 6)) / 4 + 0.125,
    "volume": _random.normal(size=(1, 2, 4, 5, 5)),
    "windows": _random.normal(size=(2, 25, 3, 3)),
    "cells": _random.integers(-16, 16, (1, 14, 2, 2)) / 8,
    "logits": _random.integers(-16, 16, (1, 6, 3, 3)) / 8,
    "shares": _random.permutation(18).reshape(1, 2, 3, 3) / 32,
    "moves": _random.normal(0, 0.2, (1, 4, 3, 3)),
    "regressions": _random.normal(0, 0.2, (2, 8)),
    "lines": _random.uniform(0, 1, (1, 20, 2, 2)),
}

_WINDOW = f"num_output: 4 kernel_size: 3 {WEIGHTS}"
_IMAGES = "batch_size: 2", "transform_param { crop_size: 4 }"
_ANCHORS = "ratio: [0.5, 1, 2] scale: 2 min_size: 2 pre_nms_topn: 20 post_nms_topn: 5"
_STRIDE = "param_str: '{feat_stride: 16, scales: [2]}'"
_YOLO = "num_classes: 2 num_box: 2 biases: [1, 1, 0.5, 2]"
_VOLUME = "kernel_size: 2 kernel_depth: 3"
_ND = "kernel_shape { dim: [3, 2, 2] }"
_FIELDS = "field_h: 20 field_w: 16"

# The bottoms, what goes in the layer's own block, and anything else. The default is `x` alone.
SAMPLES = {
    "Clip": ("x", "min: -0.5 max: 1"),
    "Power": ("positive", "power: 1.5 scale: 2 shift: 1"),
    "Log": ("positive", "base: 2"),
    "Eltwise": ("x y",),
    "Axpy": ("gains x y",),
    "Convolution": ("x", _WINDOW),
    "DepthwiseConvolution": ("x", f"{_WINDOW} group: 4"),
    "ConvolutionDepthwise": ("x", _WINDOW),
    "Deconvolution": ("x", f"{_WINDOW} stride: 2"),
    "Im2col": ("x", "kernel_size: 2"),
    "Input": ("", "shape { dim: [2, 3, 4, 4] }"),
    "HDF5Data": ("", "batch_size: 2"),
    "MemoryData": ("", "batch_size: 2 channels: 3 height: 4 width: 4"),
    "Data": ("", *_IMAGES),
    "ImageData": ("", *_IMAGES),
    "WindowData": ("", *_IMAGES),
    "DummyData": ("", "shape { dim: [2, 3, 4, 4] } data_filler { type: 'gaussian' }"),
    "PriorBox": ("small x", "min_size: 2 max_size: 4 aspect_ratio: 2"),
    "DetectionOutput": (
        "offsets confidences priors",
        "num_classes: 2 code_type: CENTER_SIZE keep_top_k: 5 nms_param { nms_threshold: 0.4 }",
    ),
    "ROIPooling": ("x rois", "pooled_h: 2 pooled_w: 2"),
    "PSROIPooling": ("x rois", "spatial_scale: 1 output_dim: 1 group_size: 2"),
    "Proposal": ("objectness deltas info", _ANCHORS),
    "Python:rpn.proposal_layer.ProposalLayer": ("objectness deltas info", _STRIDE),
    "Python:pylayer.proposal_layer.ProposalLayer": ("objectness deltas info", _STRIDE),
    "Python:SSH.layers.proposal_layer.ProposalLayer": ("objectness deltas info", _STRIDE),
    "Python:layers.text_proposal_layer.ProposalLayer": (
        "lines lines info",
        "param_str: 'feat_stride: 16'",
        "top: 'line_scores'",
    ),
    "Python:spatial_dropout.SpatialDropoutLayer": ("x", "param_str: '{phase: TEST, p: 0.2}'"),
    "Python:ordinal_decode_layer.OrdinalDecodeLayer": ("image",),
    "Yolov3DetectionOutput": ("cells", f"{_YOLO} mask_group_num: 1 mask: [0, 1] anchors_scale: 2"),
    "YoloDetectionOutput": ("cells", _YOLO),
    "BoxOutput": ("logits", f"{_FIELDS} downsample_rate: 16 min_size: 4"),
    "BoxGroupOutput": ("shares moves", f"box_group_param {{ {_FIELDS} stride: 16 }} min_size: 4"),
    "DecodeBBox": ("regressions rois",),
    "ROIAlign": ("x rois", "pooled_h: 2 pooled_w: 2 pad_ratio: 0.125"),
    "ScaleRoute": ("rois", "low_scale: 5"),
    "Transpose": ("x", "dim: [3, 2, 0, 1]"),
    "Accum": ("x small",),
    "FixedNeuron": ("flow", "bit_width: 2"),
    "L2Norm": ("scores",),
    "CTCGreedyDecoder": ("sequence",),
    "DenseBlock": (
        "x",
        "numTransition: 2 growthRate: 3 Filter_Filler { type: 'msra' } "
        "BN_Scaler_Filler { value: 1 }",
    ),
    "Lstm": ("sequence", f"num_output: 3 {WEIGHTS}"),
    "ContinuationIndicator": ("", "time_step: 3 batch_size: 2"),
    "Convolution3D": ("volume", f"num_output: 3 {_VOLUME} {WEIGHTS}"),
    "Pooling3D": ("volume", f"{_VOLUME} stride: 2"),
    "NdConvolution": ("volume", f"num_output: 3 {_ND} {WEIGHTS}"),
    "NdPooling": ("volume", _ND),
    "Correlation": ("x y", "pad: 1 kernel_size: 1 max_displacement: 1"),
    "FlowWarp": ("x flow",),
    "Warp": ("x flow",),
    "Resample": ("x", "height: 4 width: 5"),
    "Downsample": ("x small",),
    "DataAugmentation": ("x", "crop_height: 5 crop_width: 6"),
    "ExpMax": ("image",),
    "Unpooling": ("small", "kernel_size: 2 stride: 2 unpool_size: 6"),
    "PointwiseSpatialAttention": ("small windows", "is_softmax: true"),
    "AutoCrop": ("x small",),
    "CropCenter": ("x", "crop_size: [0, 1, 1, 2]"),
    "Tiling": ("x", "tile_dim: 2"),
    "InnerProduct": ("x", f"num_output: 3 {WEIGHTS}"),
    "Embed": ("labels", f"num_output: 3 input_dim: 2 {WEIGHTS}"),
    "Scale": ("x", "bias_term: true filler { type: 'gaussian' }"),
    "Bias": ("x", "filler { type: 'gaussian' }"),
    "Parameter": ("", "shape { dim: 3 }", blob([1, 2, 3])),
    "SoftmaxWithLoss": ("scores labels",),
    "InfogainLoss": ("scores labels confusion",),
    "SigmoidCrossEntropyLoss": ("scores others",),
    "MultinomialLogisticLoss": ("scores labels",),
    "EuclideanLoss": ("scores others",),
    "HingeLoss": ("scores labels",),
    "ContrastiveLoss": ("scores others labels",),
    "Accuracy": ("scores labels", "top_k: 2"),
    "BatchNorm": ("x", "", blob([1, 2, 3, 4]) + blob([4, 3, 2, 1]) + blob([2])),
    "BN": ("x", "bn_mode: INFERENCE scale_filler { type: 'gaussian' }"),
    "LRN": ("x", "local_size: 3 alpha: 1"),
    "Normalize": ("x", "across_spatial: false"),
    "Pooling": ("x", "kernel_size: 2 stride: 2"),
    "SPP": ("x", "pyramid_height: 2"),
    "Upsample": ("x", "scale: 2"),
    "Interp": ("x", "zoom_factor: 2"),
    "LSTM": ("sequence cont", f"num_output: 3 {WEIGHTS}"),
    "RNN": ("sequence cont", f"num_output: 3 {WEIGHTS}"),
    "LSTMUnit": ("cell gates flags", "", "top: 'hidden'"),
    "Reshape": ("x", "shape { dim: [0, -1, 3, 3] }"),
    "Permute": ("x", "order: [0, 2, 3, 1]"),
    "Concat": ("x y",),
    "Slice": ("x", "slice_point: 1", "top: 'rest'"),
    "Crop": ("x small", "offset: 1"),
    "Tile": ("x", "tiles: 2"),
    "ShuffleChannel": ("x", "group: 2"),
    "Reorg": ("x", "stride: 2"),
    "BatchReindex": ("x labels",),
    "Filter": ("x selector",),
    "ArgMax": ("x", "axis: 1"),
    "Reduction": ("x", "axis: 1"),
}

# What the numbers of a fork's layer have been compared with, where that is not its own output.
COMPARED_WITH = {
    "Accum": "OpenCV 4",
    "Correlation": "OpenCV 4",
    "FixedNeuron": "source",
    "L2Norm": "source",
    "Proposal": "OpenCV 4",
    "HDF5Output": "",
    **dict.fromkeys(
        """BoxGroupOutput ChannelNorm DataAugmentation DenseBlock Downsample ExpMax Grid Mish
        NdConvolution NdPooling NegSquare Resample ScaleRoute Warp
        Python:custom_layers.AggregateLayer Python:custom_layers.NormalizeLayer
        Python:pylayer.proposal_layer.ProposalLayer""".split(),  # noqa: SIM905
        "source",
    ),
}
PAGE = ROOT / "docs/layers.md"
_TABLE = "| Layer | From |"


def compile_sample(kind, folder, **options):
    lowering = Registry()[kind]
    bottoms, settings, extra = (*SAMPLES.get(kind, ("x",)), "", "")[:3]
    if kind.startswith("Python:"):
        module, _, name = kind.removeprefix("Python:").rpartition(".")
        settings += f" module: '{module}' layer: '{name}'"
    body = f"{lowering.block} {{ {settings} }} {extra}" if settings else extra
    names = dict.fromkeys(bottoms.split())
    text = "".join(data(*np.shape(INPUTS[name]), name=name) for name in names)
    is_sink = kind in ("Silence", "HDF5Output")
    text += layer("it", kind.partition(":")[0], bottoms, body, "" if is_sink else "it")
    if lowering.is_data or kind in ("Input", "DummyData", "Dropout", "Split") or is_sink:
        text += layer("reader", "ReLU", "x" if is_sink else "it")
    path = Path(folder, "sample.prototxt")
    path.write_text(text)
    shapes = {"it": (2, 3, 4, 4)} if kind == "HDF5Data" else {}
    return netc.compile(path, **{"input_shapes": shapes, **options})


def sample_inputs(compiled):
    return {
        name: np.asarray(INPUTS[name] if name in INPUTS else np.ones(shape), np.float32)
        for name, shape in compiled.inputs.items()
    }


def is_refused(kind, target, folder):
    try:
        compiled = compile_sample(kind, folder, target=target)
        compiled.emit(compiled.default_path)
    except netc.NetcError:
        return True
    return False


def documented_refusals(kind):
    """The targets that refuse a layer, by the table as it stands."""
    row = next(line for line in PAGE.read_text().splitlines()[::-1] if f"| `{kind}` |" in line)
    return row.split("|")[-2].replace(",", " ").split()


def page():
    """docs/layers.md with its last table written anew."""
    lines = [f"{_TABLE} Compared with | Refused by |", "|---" * 4 + "|"]
    with TemporaryDirectory() as folder:
        for kind, lowering in sorted(Registry().items(), key=lambda item: item[0].lower()):
            refusing = ", ".join(target for target in TARGETS if is_refused(kind, target, folder))
            reference = "" if lowering.is_data else COMPARED_WITH.get(kind, "output")
            lines.append(f"| `{kind}` | {lowering.fork or 'BVLC'} | {reference} | {refusing} |")
    return PAGE.read_text().partition(_TABLE)[0] + "\n".join([*lines, ""])


if __name__ == "__main__":
    PAGE.write_text(page())
