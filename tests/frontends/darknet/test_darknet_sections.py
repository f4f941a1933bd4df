"""What each section computes, against NumPy, PyTorch and OpenCV 4."""

import subprocess

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from frontends.caffe.one_layer import normal, sigmoid, uniform
from frontends.darknet.cfgs import cfg, pack, trained_tiny, write
from support import assert_close, assert_keeps_numbers, oracle

import netc

X = normal(2, 4, 6, 8)
W, B, FC = normal(6, 2, 3, 3), normal(6), normal(6, 192)
SCALE, MEAN, VARIANCE = normal(6, seed=1), normal(6, seed=2), uniform(6) * 1e-4
NOTHING = "dropout"


def convolved(**settings):
    return F.conv2d(*map(torch.from_numpy, (X, W)), groups=2, **settings).numpy()


def normalised(y):
    """The channels come last."""
    return SCALE * (y - MEAN) / np.sqrt(VARIANCE + 1e-5) + B


def pooled(size, stride, before, after):
    padded = F.pad(torch.from_numpy(X), (before, after) * 2, value=-np.inf)
    return F.max_pool2d(padded, size, stride).numpy()


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def reorganised():
    """By the loop of Darknet, which takes the map for one of 1 x 12 x 16."""
    y, source = np.empty_like(X), X.reshape(2, 1, 12, 16)
    for k, j, i in np.ndindex(4, 6, 8):
        y[:, k, j, i] = source[:, 0, 2 * j + k // 2, 2 * i + k % 2]
    return y.reshape(2, 16, 3, 4)


CONV, BIAS = "filters=6 groups=2 size=3", B[:, None, None]
SAMPLES = {
    "logistic by default": ([f"conv {CONV}"], [B, W], sigmoid(convolved() + BIAS)),
    "pad is a switch, which dilation multiplies": (
        [f"convolutional {CONV} pad=5 padding=3 dilation=2 stride=2 stride_x=1 activation=linear"],
        [B, W],
        convolved(padding=2, dilation=2, stride=(2, 1)) + BIAS,
    ),
    "batch norm before the weights": (
        [f"conv {CONV} batch_normalize=1 activation=linear activation=relu"],
        [B, SCALE, MEAN, VARIANCE, W],
        normalised(convolved().transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2),
    ),
    "batch norm after the weights": (
        ["connected output=6 batch_normalize=1 activation=relu"],
        [B, FC, SCALE, MEAN, VARIANCE],
        normalised(X.reshape(2, -1) @ FC.T).clip(0),
    ),
    "pooling that rounds up": (["max stride=5 size=5 padding=1"], [], pooled(5, 5, 0, 1)),
    "pooling in place": (["maxpool size=2 pad=1"], [], pooled(2, 1, 0, 1)),
    "pooling by its stride": (["maxpool stride=3"], [], pooled(3, 3, 1, 1)),
    "pooling of odd sizes": (
        ["max size=2 padding=0", "max stride=2"],
        [],
        F.max_pool2d(torch.from_numpy(pooled(2, 1, 0, 0)), 2, ceil_mode=True).numpy(),
    ),
    "upsample": (["upsample scale=.5"], [], X.repeat(2, 2).repeat(2, 3) / 2),
    "route takes a part of each source": (
        [NOTHING, "upsample stride=1 scale=3", "route layers=-1,0 groups=2 group_id=1"],
        [],
        np.concatenate([3 * X[:, 2:], X[:, 2:]], 1),
    ),
    "shortcuts": (
        [NOTHING, "route layers=0 groups=2 group_id=1", "route layers=0", "shortcut from=1,0"],
        [],
        2 * X + np.concatenate([X[:, 2:], 0 * X[:, 2:]], 1),
    ),
    "a shortcut from a larger and wider map": (
        [NOTHING, "route layers=0 groups=2", "max stride=2", "shortcut from=0 activation=leaky"],
        [],
        F.leaky_relu(torch.from_numpy(pooled(2, 2, 0, 0) + X[..., ::2, ::2]), 0.1).numpy()[:, :2],
    ),
    "squeeze and excite": (
        [NOTHING, "avgpool", "scale_channels from=0 activation=tanh"],
        [],
        np.tanh(X * X.mean((2, 3), keepdims=True)),
    ),
    "sam": ([NOTHING, "sam from=0 activation=mish"], [], X * X * np.tanh(np.log1p(np.exp(X * X)))),
    "reorg": (["reorg stride=2"], [], reorganised()),
    "softmax": (
        ["soft groups=3 temperature=2", "cost type=sse"],
        [],
        softmax(X.reshape(2, 3, -1) / 2).reshape(X.shape),
    ),
}


def run(path, x, **options):
    (y,) = (
        netc.compile(path, **{"input_shapes": {"data": x.shape}} | options)
        .run({"data": x})
        .values()
    )
    return {"y": y}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_section_gives_darknets_numbers(name, tmp_path):
    sections, arrays, expected = SAMPLES[name]
    path = write(tmp_path, cfg(*sections), pack(*arrays))
    assert_close(run(path, X, target="ir", opt=0), {"y": expected})
    assert_close(run(path, X, target="onnx", opt=2, dynamic=True), {"y": expected})


@pytest.mark.parametrize(
    ("head", "anchors"),
    [
        ("yolo num=3 mask=2,0 anchors=1,2,3,4,5,6 scale_x_y=1.2", [(5, 6), (1, 2)]),
        ("yolo num=2 anchors=1,2,3,4,5,6 scale_x_y=1.2 new_coords=1", [(1, 2), (3, 4)]),
        ("region num=2 anchors=1,2,3,4 softmax=1", [(2, 4), (6, 8)]),
        ("region num=2 anchors=1,2,3,4", [(2, 4), (6, 8)]),
    ],
)
def test_a_head_decodes_each_cell_and_anchor(head, anchors, tmp_path):
    """The anchors are in pixels, of which a cell has two."""
    maps, rows = normal(2, 14, 3, 4), []
    is_new, stretch = "new_coords" in head, 1.2 if "yolo" in head else 1
    squash = np.asarray if is_new else sigmoid
    scoring = softmax if "softmax" in head else squash if "yolo" in head else np.asarray
    for n, r, c, a in np.ndindex(2, 3, 4, 2):
        t = maps[n, 7 * a : 7 * a + 7, r, c]
        centre = ((c, r) + stretch * squash(t[:2]) - (stretch - 1) / 2) / (4, 3)
        size = (4 * t[2:4] ** 2 if is_new else np.exp(t[2:4])) * anchors[a] / (8, 6)
        rows.append([*centre, *size, squash(t[4]), *squash(t[4]) * scoring(t[5:])])
    path = write(tmp_path, cfg("max stride=2", f"{head} classes=2", shape=(14, 32, 32)))
    x, expected = maps.repeat(2, 2).repeat(2, 3), {"y": np.reshape(rows, (2, 24, 7))}
    assert_close(run(path, x, target="ir", opt=0), expected)
    assert_close(run(path, x, target="onnx", input_shapes={}, dynamic=True), expected)


@pytest.mark.parametrize("target", ["onnx", "torch", "c", "triton"])
def test_a_detector_runs_in_each_target_at_any_size(target, tmp_path):
    pytest.importorskip("triton" if target == "triton" else "netc")
    shapes = {"data": (1, 3, 16, 24) if target == "triton" else ("N", 3, "H", "W")}
    sizes = {"N": 2, "H": 40, "W": 24}
    assert_keeps_numbers(trained_tiny(tmp_path), sizes, target=target, opt=2, input_shapes=shapes)


_IN_OPENCV = """
import cv2, numpy
net = cv2.dnn.readNetFromDarknet("net.cfg", "net.weights")
net.setInput(numpy.load("x.npy"))
heads, names = net.getUnconnectedOutLayersNames(), net.getLayerNames()
types = [net.getLayer(i + 1).type for i in range(len(names))]
numpy.savez("opencv", names=names, types=types, **dict(zip(heads, net.forward(heads))))
"""


def test_names_and_rows_are_those_of_opencv_4(tmp_path):
    compiled, x = netc.compile(trained_tiny(tmp_path)), uniform(2, 3, 48, 64)[:1]
    np.save(tmp_path / "x.npy", x)
    subprocess.run([oracle("OPENCV4_PYTHON"), "-c", _IN_OPENCV], cwd=tmp_path, check=True)
    theirs = dict(np.load(tmp_path / "opencv.npz"))
    named = [*zip(theirs.pop("names"), theirs.pop("types"), strict=True)]
    assert [layer.origin[:2] for layer in compiled.model.layers[1:]] == named
    ours = {name: rows[0] for name, rows in compiled.run({"data": x}).items()}
    for name, rows in ours.items():
        rows[:, 5:] *= theirs[name][:, 5:] > 0  # OpenCV zeroes weak scores
    assert_close(ours, theirs)
