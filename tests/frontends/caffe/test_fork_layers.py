"""The layers that Caffe 1.0 lacks, against values worked out from each fork's definition."""

import numpy as np
import pytest
from support import blob, data, layer, refusal

import netc

LINE = [[-2, 0.5, 8]]
PAIR = [[[[3]], [[4]]]]  # two channels of one pixel
SQUARE = [[[[1, 2], [3, 4]]]]
RAMP = np.arange(16).reshape(1, 1, 4, 4)


def blobs(*arrays):
    return "".join(map(blob, arrays))


def channels(*rows):
    return blobs(*(np.reshape(row, (1, -1, 1, 1)) for row in rows))


@pytest.fixture
def net(model):
    def write(type, body, *arrays):
        names = [f"x{i}" for i in range(len(arrays))]
        feed = {name: np.float32(array) for name, array in zip(names, arrays, strict=True)}
        inputs = [data(*array.shape, name=name) for name, array in feed.items()]
        return model(*inputs, layer("y", type, " ".join(names), body)), feed

    return write


def sigmoid(x):
    return 1 / (1 + np.exp(-np.array(x)))


ONES = blob(np.ones((1, 1, 2, 2)))
PRIORS = [[[0, 0, 0.4, 0.4, 0, 0, 0.4, 0.5, 0.5, 0.5, 1, 1], [0.1] * 12]]
PROPOSAL = (
    np.reshape([0, 0, 0.2, 0.9], (1, 2, 1, 2)),
    np.zeros((1, 4, 1, 2)),
    [[20, 100, 1, 1]],
)

# type, body, bottoms, top
CASES = [
    ("ReLU6", "relu6_param { negative_slope: 0.5 }", [LINE], [[-1, 0.5, 6]]),
    ("Clip", "clip_param { min: 0 max: 1 }", [LINE], [[0, 0.5, 1]]),
    ("Swish", "swish_param { beta: 2 }", [LINE], LINE * sigmoid([-4, 1, 16])),
    ("Mish", "", [LINE], LINE * np.tanh(np.log1p(np.exp(LINE)))),
    ("ELU", "elu_param { lambda: 2 }", [LINE], [[2 * np.expm1(-2), 1, 16]]),
    ("Dropout", "dropout_param { dropout_ratio: 0.75 scale_train: 0 }", [LINE], [[-0.5, 0.125, 2]]),
    ("Axpy", "", [[[2, -1]], PAIR, PAIR], [[[[9]], [[0]]]]),
    ("Permute", "permute_param { order: 1 }", [PAIR], [[[[3]]], [[[4]]]]),
    (
        "ShuffleChannel",
        "shuffle_channel_param { group: 2 }",
        [np.arange(6).reshape(1, 6, 1, 1)],
        np.reshape([0, 3, 1, 4, 2, 5], (1, 6, 1, 1)),
    ),
    (
        "Reorg",
        "reorg_param { stride: 2 }",
        [RAMP.reshape(1, 4, 2, 2)],
        np.reshape([0, 2, 8, 10, 1, 3, 9, 11, 4, 6, 12, 14, 5, 7, 13, 15], (1, 16, 1, 1)),
    ),
    (
        "Reorg",
        "reorg_param { stride: 2 reverse: true }",
        [np.reshape(SQUARE, (1, 4, 1, 1))],
        SQUARE,
    ),
    ("Upsample", "upsample_param { scale: 2 }", [[[[[1, 2]]]]], [[[[1, 1, 2, 2]] * 2]]),
    ("Upsample", "", [[[[[5, 7]]]], [[[[4, 3]]]]], [[[[0, 0, 0, 7], [5, 0, 0, 0]]]]),
    (
        "Interp",
        "interp_param {zoom_factor: 2}",
        [SQUARE],
        [[[[1, 1.5, 2], [2, 2.5, 3], [3, 3.5, 4]]]],
    ),
    ("Interp", "interp_param { shrink_factor: 2 pad_beg: -1 }", [RAMP], [[[[5, 7], [13, 15]]]]),
    ("Pooling", "pooling_param { kernel_size: 3 stride: 2 ceil_mode: false }", [RAMP], [[[[10]]]]),
    ("Pooling", "pooling_param { kernel_size: 3 stride: 2 round_mode: FLOOR }", [RAMP], [[[[10]]]]),
    ("Pooling", "pooling_param { kernel_size: 2 pool: STOCHASTIC }", [SQUARE], [[[[3]]]]),
    (
        "Convolution",
        "convolution_param { num_output: 1 kernel_size: 2 hole: 3 bias_term: false }" + ONES,
        [RAMP],
        [[[[30]]]],
    ),
    (
        "DepthwiseConvolution",
        "convolution_param { num_output: 1 kernel_size: 2 tf_pad: SAME bias_term: false }" + ONES,
        [SQUARE],
        [[[[10, 6], [7, 4]]]],
    ),
    (
        "ConvolutionDepthwise",
        "convolution_param { num_output: 9 kernel_size: 1 }" + blobs([[[[2]]], [[[3]]]], [1, 0]),
        [PAIR],
        [[[[7]], [[12]]]],
    ),
    ("Normalize", "norm_param { channel_shared: false }" + blob([5, 10]), [PAIR], [[[[3]], [[8]]]]),
    ("BN", "bn_param { bn_mode: INFERENCE }" + channels([2, 3], [1, 0]), [PAIR], [[[[7]], [[12]]]]),
    ("BN", channels([2], [1]), [[[[[0, 4]]]]], [[[[-1, 3]]]]),
    ("BN", "bn_param { eps: 1 }" + channels([2], [1], [2], [3]), [SQUARE], [[[[0, 1], [2, 3]]]]),
    (
        "BatchNorm",  # NVCaffe's, which does not divide by the third blob
        "batch_norm_param { eps: 1 }" + blobs([1, 2], [3, 3], [9], [2, 4], [0, 1]),
        [PAIR],
        [[[[2]], [[5]]]],
    ),
    (
        "BatchNorm",  # in its older order
        "batch_norm_param { eps: 1 }" + blobs([2, 4], [0, 1], [1, 2], [3, 3], [9]),
        [PAIR],
        [[[[2]], [[5]]]],
    ),
    (
        "LSTMUnit",
        "top: 'c'",
        [[[[2]]], [[[0, 0, 0, 20]]], [[1]]],
        [[[1.5]]],  # the first top is the cell
    ),
    (
        "PriorBox",
        "prior_box_param { min_size: 2.9 max_size: 8 aspect_ratio: 4 flip: false }",
        [PAIR, RAMP],
        [[[0.25, 0.25, 0.75, 0.75, 0, 0, 1, 1, 0, 0.375, 1, 0.625], [0.1] * 12]],
    ),
    (
        "DetectionOutput",
        "detection_output_param { num_classes: 2 }",
        [[[0] * 8 + [1, 1, 0, 0]], [[0, 0.7, 0, 0.6, 0, 0.9]], PRIORS],
        [[[[0, 1, 0.9, 0.6, 0.6, 1, 1], [0, 1, 0.7, 0, 0, 0.4, 0.4]]]],
    ),
    (
        "DetectionOutput",
        "detection_output_param { num_classes: 2 confidence_threshold: 0.5 }",
        [[[0] * 12], [[0.5] * 6], PRIORS],
        [[[[0, -1, -1, -1, -1, -1, -1]]]],
    ),
    (
        "ROIPooling",
        "roi_pooling_param { pooled_h: 1 pooled_w: 2 spatial_scale: 0.5 }",
        [RAMP, [[0, 1, 0, 5, 3]]],  # the halves round up, to columns 1 to 3 and rows 0 to 2
        [[[[10, 11]]]],
    ),
    (
        "PSROIPooling",
        "psroi_pooling_param { output_dim: 1 group_size: 2 spatial_scale: 1 }",
        [RAMP.reshape(1, 4, 2, 2), [[0, 0, 0, 1, 1]]],
        [[[[0, 5], [10, 15]]]],
    ),
    (
        "Proposal",
        "proposal_param { ratio: 1 scale: 1 }",
        PROPOSAL,
        [[0, 16, 0, 32, 16], [0, 0, 0, 16, 16]],
    ),
    (
        "Python",  # "ProposalLayer": the three anchors are clipped to one box
        """python_param { module: "rpn.proposal_layer" layer: "ProposalLayer"
        param_str: "'feat_stride': 16\\n'scales': !!python/tuple [4]" }""",
        [np.eye(6)[4].reshape(1, 6, 1, 1), np.zeros((1, 12, 1, 1)), [[30, 30, 1]]],
        [[0, 0, 0, 29, 29]],
    ),
]


@pytest.mark.parametrize(("type", "body", "bottoms", "top"), CASES, ids=[case[0] for case in CASES])
def test_values(net, type, body, bottoms, top):
    path, feed = net(type, body, *bottoms)
    for options in ({"target": "ir", "opt": 0}, {"target": "onnx", "opt": 2}):
        got = netc.compile(path, **options).run(feed)["y"]
        np.testing.assert_allclose(got, np.float32(top), atol=1e-5, rtol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("type", "body", "code"),
    [
        ("BN", "", "ambiguous-fork"),
        (
            "Pooling",
            "pooling_param {kernel_size: 3 stride: 2 torch_pooling: true}",
            "ambiguous-fork",
        ),
        ("Dropout", "dropout_param { sample_weights_test: true }", "random-layer"),
        ("Upsample", "upsample_param { upsample_h: 9 }", "bad-parameter"),
        (
            "DetectionOutput",
            "bottom: ['x0', 'x0'] detection_output_param {side: 9}",
            "ambiguous-fork",
        ),
    ],
)
def test_what_a_name_alone_cannot_tell_is_refused(net, type, body, code):
    assert [found.code for found in refusal(net(type, body, RAMP)[0])] == [code]


def test_a_feature_map_is_not_taken_for_an_unpooling_mask(model):
    path = model(data(), layer("map", "ReLU", "data"), layer("y", "Upsample", "data map"))
    assert [found.code for found in refusal(path)] == ["ambiguous-fork"]


def test_crop_follows_bvlc_unless_asked_to_align(model):
    body = "convolution_param { num_output: 1 kernel_size: 1 pad: 1 weight_filler { value: 1 } }"
    path = model(
        data(1, 1, 2, 2), layer("c", "Convolution", "data", body), layer("y", "Crop", "c data")
    )
    for aligned, expected in ((False, [[[[0, 0], [0, 1]]]]), (True, SQUARE)):
        compiled = netc.compile(path, target="ir", implied_crop=aligned)
        assert compiled.run({"data": SQUARE})["y"].tolist() == expected
        assert any(found.code == "crop-offset" for found in compiled.diagnostics) != aligned


def test_a_crop_that_no_whole_offset_aligns_is_bvlcs_without_a_word(model):
    """As in WeChat's super-resolution net, whose two enlargements lie half a cell apart."""
    body = "convolution_param {{ num_output: 1 stride: 2 {} weight_filler {{ value: 1 }} }}"
    path = model(
        data(1, 1, 2, 2),
        layer("nearest", "Deconvolution", "data", body.format("kernel_size: 2")),
        layer("smooth", "Deconvolution", "data", body.format("kernel_size: 3 pad: 1")),
        layer("y", "Crop", "nearest smooth"),
    )
    compiled = netc.compile(path, target="ir")
    assert [found.code for found in compiled.diagnostics] == ["untrained"]
    assert compiled.run({"data": SQUARE})["y"].tolist() == [[[[1, 1, 2], [1, 1, 2], [3, 3, 4]]]]
