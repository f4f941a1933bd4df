"""Losses and Accuracy."""

from __future__ import annotations

import os
from pathlib import Path

from netc.formats.caffe.blobs import read_binaryproto
from netc.frontends.caffe.layer import Layer
from netc.frontends.caffe.registry import lowers
from netc.ir import Value, ops
from netc.ir.ops.loss import Normalization


def _normalization(
    layer: Layer, default: Normalization = "VALID"
) -> tuple[Normalization, int | None]:
    param = layer.message.loss_param
    if param.has("normalize"):
        default = "VALID" if param.normalize else "BATCH_SIZE"
    return param.get("normalization") or default, param.get("ignore_label")


@lowers("SoftmaxWithLoss", "softmax_param", "loss_param", is_loss=True)
def softmax_with_loss(layer: Layer, scores: Value, labels: Value) -> list[Value]:
    axis = layer.axis(scores)
    loss = ops.SoftmaxLoss(*_normalization(layer), axis)(scores, labels)
    return [loss, ops.Softmax(axis)(scores)] if len(layer.tops) == 2 else [loss]


@lowers("InfogainLoss", "infogain_loss_param", "loss_param", is_loss=True)
def infogain_loss(
    layer: Layer, scores: Value, labels: Value, gains: Value | None = None
) -> list[Value]:
    if gains is None:
        if not os.path.isfile(path := Path(layer.param.source)):  # noqa: PTH113 (never raises)
            predicate = "needs its matrix as a third bottom, or in the file that `source` names"
            raise layer.error(predicate, "source")
        layer.context.files.append(path)
        gains = layer.graph.constant(read_binaryproto(path).array)
    axis = layer.axis(scores)
    loss = ops.InfogainLoss(*_normalization(layer), axis)(scores, labels, gains)
    return [loss, ops.Softmax(axis)(scores)] if len(layer.tops) == 2 else [loss]


@lowers("SigmoidCrossEntropyLoss", "loss_param", is_loss=True)
def sigmoid_cross_entropy_loss(layer: Layer, scores: Value, targets: Value) -> Value:
    return ops.SigmoidCrossEntropyLoss(*_normalization(layer, "BATCH_SIZE"))(scores, targets)


@lowers("MultinomialLogisticLoss", is_loss=True)
def multinomial_logistic_loss(layer: Layer, probabilities: Value, labels: Value) -> Value:
    return ops.MultinomialLogisticLoss()(probabilities, labels)


@lowers("EuclideanLoss", is_loss=True)
def euclidean_loss(layer: Layer, a: Value, b: Value) -> Value:
    return ops.EuclideanLoss()(a, b)


@lowers("HingeLoss", "hinge_loss_param", is_loss=True)
def hinge_loss(layer: Layer, scores: Value, labels: Value) -> Value:
    return ops.HingeLoss(layer.param.norm == "L2")(scores, labels)


@lowers("ContrastiveLoss", "contrastive_loss_param", is_loss=True)
def contrastive_loss(layer: Layer, a: Value, b: Value, similar: Value) -> Value:
    return ops.ContrastiveLoss(layer.param.margin, layer.param.legacy_version)(a, b, similar)


@lowers("Accuracy", "accuracy_param")
def accuracy(layer: Layer, scores: Value, labels: Value) -> tuple[Value, ...]:
    top_k, ignored = layer.positive("top_k"), layer.param.get("ignore_label")
    op = ops.Accuracy(top_k, layer.axis(scores), ignored, per_class=len(layer.tops) == 2)
    return op.apply(scores, labels)
