"""Losses and accuracy. Each gives a scalar; labels are floats that hold class numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from netc.ir.dims import Dim, differ, product
from netc.ir.op import Op
from netc.ir.ops.activation import ReLU, Softplus
from netc.ir.ops.elementwise import Equal, Log, Max, Sqrt, Where
from netc.ir.ops.linear import MatMul
from netc.ir.ops.reduction import LogSoftmax, ReduceSum, total
from netc.ir.types import FLT_MIN, DType, ShapeError, describe

if TYPE_CHECKING:
    from netc.ir.graph import Value

Normalization = Literal["FULL", "VALID", "BATCH_SIZE", "NONE"]

_SMALLEST_PROBABILITY = 1e-20


class _Labelled(NamedTuple):
    scores: Value  # [outer, classes, inner]
    labels: Value  # [outer, 1, inner], as integers
    classes: Value  # [classes, 1]
    valid: Value | None  # like `labels`, as floats; None where no label is ignored

    @classmethod
    def of(cls, scores: Value, labels: Value, axis: int, ignore: int | None = None) -> _Labelled:
        outer, classes = product(scores.shape[:axis]), scores.shape[axis]
        inner = product(scores.shape[axis + 1 :])
        labels = _like(labels, "labels", outer, 1, inner).cast(DType.INT64)
        valid = None if ignore is None else (~Equal()(labels, ignore)).cast(scores.dtype)
        numbers = scores.graph.arange(classes, DType.INT64).reshape(classes, 1)
        return cls(scores.reshape(outer, classes, inner), labels, numbers, valid)

    @property
    def one_hot(self) -> Value:
        return Equal()(self.labels, self.classes)

    def pick(self, x: Value) -> Value:
        return ReduceSum((1,), keep=True)(Where()(self.one_hot, x, 0))


def _like(x: Value, what: str, *shape: Dim) -> Value:
    if differ(x.type.size, product(shape)):
        raise ShapeError(f"there must be {product(shape)} {what}, not {describe(x.shape)}")
    return x.reshape(*shape)


def _rows(x: Value) -> Value:
    if not x.rank:
        raise ShapeError("the input is a scalar, with no batch axis")
    return x.reshape(x.shape[0], product(x.shape[1:]))


@dataclass(frozen=True)
class NormalizedLoss(Op):
    normalization: Normalization
    ignore_label: int | None = None
    axis: int = 1

    index_operands = (1,)

    def _mean(self, losses: Value, valid: Value | None) -> Value:
        summed = total(losses if valid is None else losses * valid)
        if self.normalization == "NONE":
            return summed
        if self.normalization == "VALID" and valid is not None:
            return summed / Max()(total(valid), 1)
        return summed / (
            losses.shape[0] if self.normalization == "BATCH_SIZE" else losses.type.size
        )


class SoftmaxLoss(NormalizedLoss):
    def decompose(self, scores: Value, labels: Value) -> Value:
        given = _Labelled.of(scores, labels, self.axis, self.ignore_label)
        likelihood = Max()(given.pick(LogSoftmax(1)(given.scores)), math.log(FLT_MIN))
        return self._mean(-likelihood, given.valid)


class InfogainLoss(NormalizedLoss):
    """Cross entropy against the row of `gains` [classes, classes] that the label names."""

    def decompose(self, scores: Value, labels: Value, gains: Value) -> Value:
        given = _Labelled.of(scores, labels, self.axis, self.ignore_label)
        classes = given.scores.shape[1]
        logs = Max()(LogSoftmax(1)(given.scores), math.log(_SMALLEST_PROBABILITY))
        by_label = MatMul()(_like(gains, "gains", classes, classes), logs)
        return self._mean(-given.pick(by_label), given.valid)


class SigmoidCrossEntropyLoss(NormalizedLoss):
    def decompose(self, scores: Value, targets: Value) -> Value:
        x = _rows(scores)
        targets = _like(targets, "targets", *x.shape)
        valid = None
        if self.ignore_label is not None:
            valid = (~Equal()(targets.cast(DType.INT64), self.ignore_label)).cast(x.dtype)
        return self._mean(Softplus()(x) - x * targets, valid)


class MultinomialLogisticLoss(Op):
    """Cross entropy of probabilities, where `SoftmaxLoss` takes scores."""

    index_operands = (1,)

    def decompose(self, probabilities: Value, labels: Value) -> Value:
        given = _Labelled.of(_rows(probabilities), labels, 1)
        likelihood = Log()(Max()(given.pick(given.scores), _SMALLEST_PROBABILITY))
        return -total(likelihood) / probabilities.shape[0]


class EuclideanLoss(Op):
    def decompose(self, a: Value, b: Value) -> Value:
        a = _rows(a)
        difference = a - _like(b, "targets", *a.shape)
        return total(difference * difference) / (2 * a.shape[0])


@dataclass(frozen=True)
class HingeLoss(Op):
    squared: bool = False

    index_operands = (1,)

    def decompose(self, scores: Value, labels: Value) -> Value:
        given = _Labelled.of(_rows(scores), labels, 1)
        margins = ReLU()(1 + Where()(given.one_hot, -given.scores, given.scores))
        return total(margins * margins if self.squared else margins) / scores.shape[0]


@dataclass(frozen=True)
class ContrastiveLoss(Op):
    margin: float
    legacy: bool = False

    def decompose(self, a: Value, b: Value, similar: Value) -> Value:
        a = _rows(a)
        difference = a - _like(b, "values in the second input", *a.shape)
        squared = ReduceSum((1,))(difference * difference)
        shortfall = ReLU()(self.margin - (squared if self.legacy else Sqrt()(squared)))
        dissimilar = Equal()(_like(similar, "labels", a.shape[0]).cast(DType.INT64), 0)
        losses = Where()(dissimilar, shortfall if self.legacy else shortfall * shortfall, squared)
        return total(losses) / (2 * a.shape[0])


@dataclass(frozen=True)
class Accuracy(Op):
    """The share of labels among the `k` best scores, and with `per_class` that of each class."""

    k: int = 1
    axis: int = 1
    ignore_label: int | None = None
    per_class: bool = False

    index_operands = (1,)

    def decompose(self, scores: Value, labels: Value) -> tuple[Value, ...]:
        given = _Labelled.of(scores, labels, self.axis, self.ignore_label)
        own = given.pick(given.scores)
        # Caffe 1.0 sorts (score, class) pairs, so a tie goes to the higher class.
        ahead = (given.scores > own) | (Equal()(given.scores, own) & (given.classes > given.labels))
        hits = (ReduceSum((1,), keep=True)(ahead.cast(scores.dtype)) < self.k).cast(scores.dtype)
        if given.valid is None:
            overall = total(hits) / hits.type.size
        else:
            overall = total(hits * given.valid) / total(given.valid)
        if not self.per_class:
            return (overall,)
        members = given.one_hot.cast(scores.dtype)
        if given.valid is not None:
            members = members * given.valid
        by_class = ReduceSum((0, 2))
        return overall, by_class(members * hits) / Max()(by_class(members), 1)
