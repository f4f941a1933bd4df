"""The layers of CTPN and caffe_ocr. Their `Lstm` is in recurrent.py."""

from __future__ import annotations

from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.param_str import read_param_str
from netc.frontends.caffe.registry import lowers
from netc.ir import Value, ops
from netc.ir.ops import Role
from netc.ir.ops.rearrange import flipped
from netc.ir.types import agree, describe, expect_rank, pinned
from netc.support import limits

_ANCHOR_HEIGHTS = (11, 16, 23, 33, 48, 68, 97, 139, 198, 283)


@lowers("Transpose", "transpose_param", fork="CTPN, caffe_ocr")
def transpose(layer: Layer, x: Value) -> Value:
    if len(order := layer.param.dim) != x.rank:
        raise layer.misfit(f"has {len(order)} of `dim`", x, "dim")
    return x.transpose(*order)


@lowers("Reverse", "reverse_param", fork="CTPN, caffe_ocr")
def reverse(layer: Layer, x: Value) -> Value:
    if layer.param.axis < 0:
        raise layer.error("needs `axis` to be at least 0", "axis")
    return flipped(x, layer.axis(x))


@lowers("CTCGreedyDecoder", "ctc_decoder_param", fork="caffe_ocr, Intel")
def ctc_greedy_decoder(layer: Layer, scores: Value, indicators: Value | None = None) -> Value:
    """Intel's has `indicators` [T, N], whose first 0 after the start ends a sequence."""
    expect_rank(scores.shape, 3)
    param, (steps, batch, classes) = layer.param, scores.shape
    blank = param.blank_index if param.has("blank_index") or indicators is None else -1
    blank = blank if blank >= 0 else pinned(classes, "the number of classes") - 1
    operands = [scores]
    if indicators is not None:
        if not agree(indicators.shape, (steps, batch, 1, 1)[: max(indicators.rank, 2)]):
            predicate = (
                f"needs sequence indicators of {describe((steps, batch))} as a second bottom"
            )
            advice = "with labels there, it is caffe_ocr's accuracy; delete that bottom to decode"
            raise layer.error(predicate, code="shape-mismatch", help=advice)
        operands.append(indicators.reshape(steps, batch))
    labels = ops.GreedyDecode(blank, param.ctc_merge_repeated)(*operands)
    return labels.reshape(*labels.shape, 1, 1)


@lowers("Python:layers.text_proposal_layer.ProposalLayer", "python_param", fork="CTPN")
def text_proposal(layer: Layer, scores: Value, deltas: Value, info: Value) -> tuple[Value, ...]:
    # The edges are cut towards zero.
    anchors = tuple((0, int(7.5 - h // 2), 15, int(7.5 + h // 2)) for h in _ANCHOR_HEIGHTS)
    stride = read_param_str(layer, feat_stride=int)["feat_stride"]
    return ops.TextProposal(anchors, stride).apply(scores, deltas, info)


@lowers("DenseBlock", "denseblock_param", fork="caffe_ocr")
def dense_block(layer: Layer, x: Value) -> Value:
    """DenseNet's block as one layer. As on the GPU, its last blob, a count, is not read."""
    expect_rank(x.shape, 4)
    steps, growth = layer.positive("numTransition"), layer.positive("growthRate")
    if layer.is_training:
        raise layer.error("is known to netc only in the TEST phase", code="unsupported")
    if steps > limits.UNROLLED_STEPS:
        limit = f"over the limit of {limits.UNROLLED_STEPS:,}"
        raise layer.error(f"has {steps:,} steps, {limit}", "numTransition", code="limit")
    # The blobs come in runs of one for each step: filters, then the four of a batch norm.
    for step in range(steps):
        y = _activated(layer, x, range(steps + step, 5 * steps, steps))
        if layer.param.use_BC:
            y = _convolved(layer, y, 5 * steps + step, 4 * growth, 1)
            y = _activated(layer, y, range(6 * steps + step, 10 * steps, steps))
        x = ops.Concat(1)(x, _convolved(layer, y, step, growth, 3))
    layer.blob_count += 1
    return x


def _activated(layer: Layer, x: Value, blobs: range) -> Value:
    shape = x.shape[1:2]
    scale = layer.vector(blobs[0], shape, Role.SCALE, "BN_Scaler_Filler")
    bias = layer.vector(blobs[1], shape, Role.BIAS, "BN_Bias_Filler")
    mean = layer.vector(blobs[2], shape, Role.MEAN)
    variance = layer.vector(blobs[3], shape, Role.VARIANCE, 1.0)
    return ops.ReLU()(ops.BatchNorm(1e-5)(x, mean, variance, scale, bias))


def _convolved(layer: Layer, x: Value, index: int, outputs: int, size: int) -> Value:
    """A true convolution, which turns its kernel round."""
    weight = layer.blob(index, (outputs, x.shape[1], size, size), Role.WEIGHT, "Filter_Filler")
    if size > 1:
        weight = flipped(flipped(weight, 2), 3)
    return ops.Conv((1, 1), ((size // 2,) * 2,) * 2, (1, 1))(x, weight)
