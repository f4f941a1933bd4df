"""The layers of CTPN, caffe_ocr and crnn.caffe, against plain NumPy."""

from itertools import groupby

import numpy as np
import pytest
from frontends.caffe.one_layer import assert_gives, normal, python, sigmoid, uniform, write
from support import blob, refusal


def test_transpose_and_reverse(model):
    x = normal(2, 3, 4)
    net = write(model, "Transpose", "transpose_param { dim: [2, 0, 1] }", x)
    assert_gives(net, x.transpose(2, 0, 1))
    assert_gives(write(model, "Reverse", "reverse_param { axis: 1 }", x), x[:, ::-1])


def test_continuation_indicator(model):
    body = "continuation_indicator_param { time_step: 3 batch_size: 2 }"
    assert_gives(write(model, "ContinuationIndicator", body), [[0, 0], [1, 1], [1, 1]])


def test_lstm_has_its_bias_last(model):
    x, w_x, w_h, bias = normal(4, 2, 3), normal(8, 3), normal(8, 2), normal(8)
    h = c = np.zeros((2, 2))
    top = []
    for step in x:
        i, f, o, g = np.split(step @ w_x.T + h @ w_h.T + bias, 4, 1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        top.append(h := sigmoid(o) * np.tanh(c))
    body = "lstm_param { num_output: 2 }" + blob(w_x) + blob(w_h) + blob(bias)
    assert_gives(write(model, "Lstm", body, x), top)


@pytest.mark.parametrize(("blank", "merges"), [(0, True), (-1, False)])
def test_greedy_decoder(model, blank, merges):
    x, top = normal(12, 2, 3).round(), np.full((2, 12, 1, 1), -1)  # with ties
    for row, labels in zip(top, x.argmax(2).T, strict=True):
        runs = [label for label, _ in groupby(labels)] if merges else labels
        kept = [label for label in runs if label != blank % 3]
        row[: len(kept), 0, 0] = kept
    body = f"ctc_decoder_param {{ blank_index: {blank} ctc_merge_repeated: {merges} }}"
    assert_gives(write(model, "CTCGreedyDecoder", body, x), top)


def convolved(x, weight):
    size = weight.shape[2]
    wide = np.pad(x, ((0, 0), (0, 0), *[(size // 2,) * 2] * 2))
    windows = np.lib.stride_tricks.sliding_window_view(wide, (size, size), (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, weight[:, :, ::-1, ::-1])


@pytest.mark.parametrize("bottleneck", [False, True])
def test_dense_block(model, bottleneck):
    def run(filters, channels):
        norms = [[uniform(1, c, 1, 1, seed=seed) + 0.1 for c in channels] for seed in range(4)]
        return [[normal(*shape, seed=k) for k, shape in enumerate(filters)], *norms]

    def activated(x, scale, bias, mean, variance):
        return np.maximum((x - mean) / np.sqrt(variance + 1e-5) * scale + bias, 0)

    runs = run([(2, 8 if bottleneck else c, 3, 3) for c in (3, 5)], (3, 5))
    if bottleneck:
        runs += run([(8, c, 1, 1) for c in (3, 5)], (8, 8))
    top = x = normal(2, 3, 4, 4)
    for blobs in zip(*runs, strict=True):
        y = activated(top, *blobs[1:5])
        if bottleneck:
            y = activated(convolved(y, blobs[5]), *blobs[6:])
        top = np.concatenate([top, convolved(y, blobs[0])], 1)
    body = f"denseblock_param {{ numTransition: 2 growthRate: 2 use_BC: {bottleneck} }}"
    body += "".join(blob(array) for each in runs for array in each) + blob([0])
    assert_gives(write(model, "DenseBlock", body, x), top)


def test_text_proposals(model):
    scores, deltas, rows = uniform(1, 20, 2, 3), normal(1, 20, 2, 3) / 4, []
    for i, j, a in np.ndindex(2, 3, 10):
        half = (11, 16, 23, 33, 48, 68, 97, 139, 198, 283)[a] // 2
        top, bottom = int(7.5 - half) + 16 * i, int(7.5 + half) + 16 * i
        shift, growth = deltas[0, 2 * a : 2 * a + 2, i, j]
        height = (bottom - top + 1) * np.exp(growth)
        top = (top + bottom) / 2 + shift * (bottom - top + 1) - height / 2
        rows.append(np.clip([16 * j, top, 16 * j + 15, top + height], 0, [39, 29, 39, 29]))
    body = python("layers.text_proposal_layer", "ProposalLayer", "'feat_stride': 16")
    net = write(model, "Python", body, scores, deltas, [[30, 40, 1]], tops="y z")
    assert_gives(net, {"y": rows, "z": scores[0, 10:].transpose(1, 2, 0).reshape(-1, 1)})


def test_intels_greedy_decoder_ends_at_an_indicator_and_has_its_blank_last(model):
    x = np.eye(3)[[[0, 1], [0, 2], [2, 1], [0, 0], [1, 1]]]
    indicators = [[0, 0], [1, 1], [1, 1], [1, 0], [1, 1]]
    top = np.reshape([[0, 0, 1, -1, -1], [1, 1, -1, -1, -1]], (2, 5, 1, 1))
    assert_gives(write(model, "CTCGreedyDecoder", "", x, indicators), top)
    (found,) = refusal(write(model, "CTCGreedyDecoder", "", x, np.zeros((2, 4)))[0])
    assert "accuracy" in found.help
