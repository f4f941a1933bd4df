"""Rounds a layer's weights to int8, with the scales of its input's channels taken into them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from netc.ir import Array, Node, Op
from netc.ir.ops.quantization import MAX_WEIGHT
from netc.passes.quantize.statistics import Moments

LARGEST_SUM = 2**30  # of a filter's products, so that int32 has room for the bias
_LARGEST_BIAS = 2**29
_FINEST_STEP = 2.0**-60  # that of a filter of zeros


class Corrections(NamedTuple):
    """What the samples change in a layer's weights and bias, in steps from the nearest integers."""

    weights: Array  # int8; empty for none
    bias: Array  # int32


class Filters(NamedTuple):
    """A layer is `(sum((q - zero) * weights) + bias) * steps`, with one step for each filter."""

    weights: Array
    bias: Array
    steps: Array

    @classmethod
    def of(
        cls, layer: Node[Op], scales: Array, corrections: Corrections, max_weight: int
    ) -> Filters:
        """It works element by element, so it gives the same bits on every machine."""
        weights, bias, steps = _in_steps(layer, scales, _limit(layer, max_weight))
        rounded = np.rint(weights, out=weights).astype(np.int8).reshape(layer.inputs[1].array.shape)
        if corrections.weights.size:
            rounded += corrections.weights.reshape(rounded.shape)
        return cls(rounded, (np.rint(bias) + corrections.bias).astype(np.float32), steps)


def fit(layer: Node[Op], scales: Array, moments: Moments, max_weight: int) -> Corrections:
    """The corrections that bring the layer's results on the samples nearest to the float ones."""
    limit = _limit(layer, max_weight)
    weights, bias, _ = _in_steps(layer, scales, limit)
    columns = _by_column(layer, scales).astype(float)
    rounded, changes = np.rint(weights), np.zeros(0, np.int8)
    if (covariance := moments.covariance) is not None:
        covariance = covariance / (columns * columns.swapaxes(1, 2))
        nearest, rounded = rounded, _round_with_feedback(weights, covariance, moments.count, limit)
        changes = (rounded - nearest).astype(np.int8).ravel()
    mean = (moments.mean[:, None] / columns).astype(np.float32)
    lost = ((weights - rounded) @ mean.swapaxes(1, 2)).ravel()
    return Corrections(changes, (np.rint(bias + lost) - np.rint(bias)).astype(np.int32))


def _round_with_feedback(weights: Array, covariance: Array, count: int, limit: int) -> Array:
    """Rounds one column at a time, and lets the later ones make up for its error (as GPTQ does).

    With covariance = L D L', the mean squared error of a filter is the sum of D * (e L)^2.
    """
    length = weights.shape[2]
    variances = np.diagonal(covariance, axis1=1, axis2=2).clip(0)
    doubt = 0.003 + 0.3 * length / max(count, 1)  # other pictures have other correlations
    damping = doubt * variances + 0.003 * variances.mean(1, keepdims=True) + 1
    lower = np.linalg.cholesky(covariance + damping[:, None] * np.eye(length))
    lower /= np.diagonal(lower, axis1=1, axis2=2)[:, None].copy()
    shares = np.ascontiguousarray(lower.swapaxes(1, 2), np.float32)
    wanted = np.ascontiguousarray(weights.swapaxes(1, 2))
    rounded, errors = np.empty_like(wanted), np.empty_like(wanted)
    for i in reversed(range(length)):
        owed = (shares[:, i, None, i + 1 :] @ errors[:, i + 1 :])[:, 0].clip(-8, 8)
        rounded[:, i] = np.rint(wanted[:, i] + owed).clip(-limit, limit)
        errors[:, i] = wanted[:, i] - rounded[:, i]
    return rounded.swapaxes(1, 2)


def _in_steps(layer: Node[Op], scales: Array, limit: int) -> tuple[Array, Array, Array]:
    """The unrounded weights [groups, filters of one, weights of one] and bias, and the steps."""
    _, weight, *biases = layer.inputs
    columns = _by_column(layer, scales)
    weights = weight.array.reshape(len(columns), -1, columns.shape[2]) * columns
    bias = biases[0].array if biases else np.zeros(len(weight.array), np.float32)
    largest = np.maximum(weights.max(2), -weights.min(2)).ravel()
    steps = np.maximum(largest / limit, np.abs(bias) / _LARGEST_BIAS).clip(_FINEST_STEP)
    weights /= steps.reshape(len(columns), -1, 1)
    return weights, bias.astype(float) / steps, steps


def _limit(layer: Node[Op], max_weight: int) -> int:
    """A depthwise layer has no products of neighbouring channels to add, so it has all 8 bits."""
    filters, channels = layer.inputs[1].shape[:2]
    is_depthwise = channels == 1 and filters == getattr(layer.op, "groups", 1) != 1
    return MAX_WEIGHT if is_depthwise else max_weight


def _by_column(layer: Node[Op], scales: Array) -> Array:
    """The scale of what each weight of a filter multiplies, as [groups, 1, weights of a filter]."""
    weight = layer.inputs[1].array
    return scales.repeat(weight[0, 0].size).reshape(-1, 1, weight[0].size)
