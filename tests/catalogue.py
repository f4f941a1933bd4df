"""One small network for each type of layer. `python tests/catalogue.py` rewrites docs/layers.md."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from support import ROOT, WEIGHTS, blob, data, layer

import netc
from netc.frontends.caffe.registry import Registry

TARGETS = ("onnx", "torch", "triton", "caffe2", "caffe", "t7ios")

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
}

_WINDOW = f"num_output: 4 kernel_size: 3 {WEIGHTS}"
_IMAGES = "batch_size: 2", "transform_param { crop_size: 4 }"
_ANCHORS = "ratio: [0.5, 1, 2] scale: 2 min_size: 2 pre_nms_topn: 20 post_nms_topn: 5"
_PYTHON = "module: 'rpn.proposal_layer' layer: 'ProposalLayer'"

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
    "Python:rpn.proposal_layer.ProposalLayer": (
        "objectness deltas info",
        f"{_PYTHON} param_str: '{{feat_stride: 16, scales: [2]}}'",
    ),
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

HEADING = """\
# Layers

Each cell is what the target did with a small sample of the layer at `-O1`; `python
tests/catalogue.py` writes this page from the registry. A refusal names the layer and its line. For
`caffe2`, `caffe` and `t7ios` the answer can also depend on the layer's settings: see their pages.
`netc run` runs every layer. [Models](models.md) has the notes on data layers and forks, and
[plug-ins](plugins.md) add other layers.
"""


def compile_sample(kind, folder, **options):
    lowering = Registry()[kind]
    bottoms, settings, extra = (*SAMPLES.get(kind, ("x",)), "", "")[:3]
    body = f"{lowering.block} {{ {settings} }} {extra}" if settings else extra
    text = "".join(data(*np.shape(INPUTS[name]), name=name) for name in bottoms.split())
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


def cell(kind, target, folder):
    try:
        compiled = compile_sample(kind, folder, target=target)
        compiled.emit(compiled.default_path)
    except netc.NetcError:
        return "no"
    return "yes"


def table():
    lines = [f"| Layer | From | {' | '.join(TARGETS)} |", "|---" * (2 + len(TARGETS)) + "|"]
    with TemporaryDirectory() as folder:
        for kind, lowering in sorted(Registry().items(), key=lambda item: item[0].lower()):
            cells = " | ".join(cell(kind, target, folder) for target in TARGETS)
            lines.append(f"| `{kind}` | {lowering.fork or 'BVLC'} | {cells} |")
    return "\n".join([HEADING, *lines, ""])


if __name__ == "__main__":
    (ROOT / "docs/layers.md").write_text(table())
