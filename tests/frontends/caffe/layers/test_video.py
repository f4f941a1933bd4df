"""Convolution and pooling over volumes, in the spellings of three forks."""

import numpy as np
import pytest
from frontends.caffe.one_layer import assert_gives, normal, write
from numpy.lib.stride_tricks import sliding_window_view
from support import blob, refusal

X = normal(2, 2, 4, 5, 5)
WEIGHT, BIAS = normal(3, 2, 2, 3, 3), normal(3)
ND = "kernel_shape { dim: [2, 3, 3] } stride_shape { dim: [1, 2, 2] } pad_shape { dim: [0, 1, 1] }"
C3D = "kernel_depth: 2 kernel_size: 3 stride: 2 pad: 1"
ECO = "kernel_size: [2, 3, 3] stride: [1, 2, 2] pad: [0, 1, 1]"


def windows(fill):
    wide = np.pad(X, ((0, 0),) * 3 + ((1, 1),) * 2, constant_values=fill)
    return sliding_window_view(wide, (2, 3, 3), (2, 3, 4))[:, :, :, ::2, ::2]


@pytest.mark.parametrize(
    ("type", "block", "bias"),
    [
        ("NdConvolution", f"convolution_param {{ num_output: 3 {ND} }}", BIAS),
        ("Convolution3D", f"convolution3d_param {{ num_output: 3 group: 3 {C3D} }}", [[[[BIAS]]]]),
    ],
)
def test_convolution(model, type, block, bias):
    top = np.einsum("ncdhwijk,ocijk->nodhw", windows(0), WEIGHT) + BIAS.reshape(3, 1, 1, 1)
    assert_gives(write(model, type, block + blob(WEIGHT) + blob(bias), X), top)


@pytest.mark.parametrize(("type", "window"), [("NdPooling", ND), ("Pooling", ECO)])
def test_pooling(model, type, window):
    largest, mean = windows(-np.inf).max((5, 6, 7)), windows(0).mean((5, 6, 7))
    for method, top in (("MAX", largest), ("AVE", mean)):
        assert_gives(write(model, type, f"pooling_param {{ pool: {method} {window} }}", X), top)


def test_c3d_keeps_a_last_window_that_starts_in_the_padding(model):
    body = "pooling3d_param { pool: AVE kernel_depth: 1 kernel_size: 2 stride: 2 pad: 1 }"
    top = np.outer([0.5, 1, 0], [0.5, 1, 0]).reshape(1, 1, 1, 3, 3)
    assert_gives(write(model, "Pooling3D", body, np.ones((1, 1, 1, 3, 3))), top)


@pytest.mark.parametrize(
    ("type", "body", "x", "code"),
    [
        ("Pooling", "pooling_param { pool: AVE kernel_size: 2 stride: 2 }", X, "unsupported"),
        ("Pooling", "pooling_param { kernel_size: 2 kernel_size: 3 }", X[0], "bad-parameter"),
        ("Pooling", f"pooling_param {{ {ECO} }}", X[0], "shape-mismatch"),
        ("Pooling", f"pooling_param {{ kernel_size: 2 {ND} }}", X, "ambiguous-fork"),
        ("Convolution", f"convolution_param {{ num_output: 1 {ND} }}", X, "ambiguous-fork"),
    ],
)
def test_one_forks_spelling_is_not_taken_for_anothers(model, type, body, x, code):
    assert [found.code for found in refusal(write(model, type, body, x)[0])] == [code]
