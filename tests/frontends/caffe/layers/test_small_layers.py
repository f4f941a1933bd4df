"""The forks' layers that NumPy says in a few lines."""

import numpy as np
import pytest
from frontends.caffe.one_layer import assert_gives, normal, python, write
from support import blob, conv, data, layer, pool, refusal

import netc

X = normal(1, 4, 3, 5)
LENGTHS = np.sqrt((X * X).sum(1, keepdims=True))
L1 = abs(X).sum(1, keepdims=True)

CASES = [
    ("Flip", "", X[..., ::-1]),
    ("Flip", "flip_param { flip_width: false flip_height: true }", X[:, :, ::-1]),
    ("CropCenter", "crop_center_param { crop_size: [0, 1, 1, 2] }", X[:, 1:3, 1:2, 2:3]),
    (
        "Tiling",
        "tiling_param { tile_dim: 2 }",
        [[[[X[0, i % 2 * 2 + j % 2, i // 2, j // 2] for j in range(10)] for i in range(6)]]],
    ),
    ("Normalize", "normalize_param {}", X / LENGTHS),
    ("Normalize", "normalize_param { normalize_type: 'L1' }", X / L1),
    (
        "Python",
        python("spatial_dropout", "SpatialDropoutLayer", "{'phase': 'TEST', 'p': '0.2'}"),
        X / 0.8,
    ),
    (
        "Python",
        python("ordinal_decode_layer", "OrdinalDecodeLayer"),
        (X[:, 1::2] > X[:, ::2]).sum(1, keepdims=True),
    ),
    ("Python", python("custom_layers", "NormalizeLayer"), X / LENGTHS),
]


@pytest.mark.parametrize(("type", "body", "top"), CASES, ids=[case[0] for case in CASES])
def test_one_bottom(model, type, body, top):
    assert_gives(write(model, type, body, X), top)


def test_aggregate(model):
    net = write(model, "Python", python("custom_layers", "AggregateLayer"), X[0, 0])
    assert_gives(net, X[0, 0].sum(0, keepdims=True))


def test_the_second_top_of_normalize_is_its_divisor(model):
    net = write(model, "Normalize", "normalize_param {}", X, tops="y z")
    assert_gives(net, {"y": X / LENGTHS, "z": LENGTHS})


def test_interp_to_the_size_of_a_second_bottom(model):
    net = write(model, "Interp", "", [[[[0, 4]]]], np.zeros((1, 2, 1, 5)))
    assert_gives(net, [[[[0, 1, 2, 3, 4]]]])


def test_unpooling(model):
    body = "unpooling_param { kernel_size: 2 stride: 2 unpool_h: 2 unpool_w: 4 }"
    x = [[[[1, 2, 3, 4]]]]
    assert_gives(write(model, "Unpooling", body, x), [[[[1, 0, 2, 4], [0, 0, 0, 0]]]])
    net = write(model, "Unpooling", body, x, [[[[1, 2, 4, 7]]]])
    assert_gives(net, [[[[0, 1, 2, 0], [3, 0, 0, 4]]]])


@pytest.mark.parametrize(("kind", "softmax"), [("COLLECT", False), ("DISTRIBUTE", True)])
def test_spatial_attention(model, kind, softmax):
    masks, weights = normal(1, 15, 3, 5), np.zeros((3, 5, 3, 5))
    for i, j, k, m in np.ndindex(weights.shape):
        if abs(m - j) <= 1:
            weights[i, j, k, m] = masks[0, (k - i + 2) * 3 + m - j + 1, i, j]
    weights = weights.reshape(15, 15).T if kind == "COLLECT" else weights.reshape(15, 15)
    if softmax:
        weights = np.exp(weights) / np.exp(weights).sum(0)
    body = (
        f"attention_mask_height: 5 attention_mask_width: 3 psa_type: {kind} is_softmax: {softmax}"
    )
    body = f"pointwise_spatial_attention_param {{ {body} }}"
    net = write(model, "PointwiseSpatialAttention", body, X, masks)
    assert_gives(net, (X.reshape(4, 15) @ weights).reshape(X.shape) / 15)


def test_auto_crop_lines_its_bottoms_up(model):
    path = model(
        data(*X.shape),
        conv("wide", "data", 2, "kernel_size: 3 pad: 3")
        + pool("half", "wide", "kernel_size: 2 stride: 2"),
        conv("up", "half", 1, "kernel_size: 4 stride: 2", type="Deconvolution"),
        layer("y", "AutoCrop", "up data"),
    )
    got = netc.compile(path, target="ir", outputs=["up", "y"]).run({"data": X})
    np.testing.assert_array_equal(got["y"], got["up"][:, :, 3:6, 3:8])


@pytest.mark.parametrize(
    ("settings", "top"),
    [
        ("bit_width: 4", [-2, -0.25, 0, 0.25, 0.5, 1.75]),
        ("bit_width: 4 follow_data_layer: true", [-9, -0.25, 0, 0, 0.25, 9]),
        ("enable: false", [-9, -0.375, -0.125, 0.125, 0.4, 9]),
    ],
)
def test_fixed_neuron(model, settings, top):
    body = f"fixed_param {{ fixed_method: OVER_FLOW {settings} }}" + blob([2])
    assert_gives(write(model, "FixedNeuron", body, [[-9, -0.375, -0.125, 0.125, 0.4, 9]]), [top])


def test_l2_norm_takes_vectors_and_no_maps(model):
    assert_gives(write(model, "L2Norm", "", [[3, 4], [0, -2]]), [[0.6, 0.8], [0, -1]])
    (found,) = refusal(write(model, "L2Norm", "", normal(1, 2, 3, 3))[0])
    assert found.code == "ambiguous-fork"
