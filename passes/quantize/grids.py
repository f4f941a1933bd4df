"""Chooses the scale and the zero point of each channel of the 8-bit activations."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from netc.ir import Array, Value
from netc.ir.ops.quantization import LEVELS
from netc.ir.types import FLT_MIN
from netc.passes.quantize.placement import Placement
from netc.passes.quantize.statistics import Statistics

_LEAST_SPAN = 2.0**-50  # so that float32 holds the reciprocal of each scale, and its products
_OFF_TIES = 1 + 2**-12  # a mean of 127.5 would put every pixel halfway between two levels


class Grids(NamedTuple):
    """By the numbers of `Channels`: a channel's 8-bit form q stands for (q - zero) * scale.

    With `factors`, the network holds each channel divided by its factor. That leaves the channels
    of a tensor with one scale, and they have one zero point.
    """

    scales: Array  # float32
    zeros: Array  # uint8
    factors: Array | None = None  # float32

    @property
    def unequalized(self) -> Grids:
        """The same grids for channels that are not divided."""
        return self if self.factors is None else Grids(self.scales * self.factors, self.zeros)


def ranges(placement: Placement, statistics: Statistics) -> tuple[Array, Array]:
    """The least and greatest value that each channel must hold. Both are 0 if it is not read."""
    seen = statistics.high - statistics.low
    spans = np.zeros_like(seen)
    for value in filter(placement.is_read, placement.rounded):
        numbers = placement.channels[value]
        slack = _slack(seen[numbers], _gains(value, placement))
        np.maximum.at(spans, numbers, _widened(seen[numbers], statistics.counts[numbers], slack))
    # Pixels that were bytes lie on a grid already, and lose nothing on that one.
    steps = np.rint(seen / statistics.gaps)
    are_bytes = (steps > 0) & (steps <= LEVELS)
    steps = steps[are_bytes]
    spans[are_bytes] = seen[are_bytes] * LEVELS / (LEVELS // steps * steps) * _OFF_TIES
    spans[spans > 0] = spans[spans > 0].clip(_LEAST_SPAN)
    below = -statistics.low / np.where(seen > 0, seen, 1)
    return -spans * below, spans * (1 - below)


def _widened(seen: Array, counts: Array, slack: Array) -> Array:
    """Adds room for inputs that the samples lack: the more, the fewer elements they had.

    The numbers gave the least error on other photographs, over ten trained networks. No range is
    ever cut: on each of those, clipping cost more than the finer steps gained.
    """
    doubt = np.sqrt(100 / (100 + counts))
    return np.asarray(np.hypot(seen * (1 + 2 * doubt), slack * (0.2 + 2 * doubt)))


def _slack(seen: Array, gains: Array | None) -> Array:
    """The range at which each channel's rounding would cost its readers as much as the usual one's.

    A channel that the samples leave all but idle gets its room from this.
    """
    if not seen.any():
        return np.ones_like(seen)
    if gains is None:
        return np.full_like(seen, 0.7 * np.median(seen[seen > 0]))
    usual = np.sqrt(np.mean((seen * gains) ** 2)) or np.inf
    return np.asarray(np.minimum(usual / gains.clip(FLT_MIN), seen.max()))


def _gains(value: Value, placement: Placement) -> Array | None:
    """The norm of the weights that read each channel, in the layers that mix the channels."""
    squares = []
    for layer in filter(placement.layers.__contains__, value.users):
        weight, groups = layer.inputs[1].array, getattr(layer.op, "groups", 1)
        if weight.shape[1] > 1:
            cells = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
            squares.append(np.einsum("gfck,gfck->gc", cells, cells).ravel())
    return np.sqrt(sum(squares)) if squares else None


def by_channel(low: Array, high: Array) -> Grids:
    """The finest grid over each range that has 0 on it."""
    spans = np.where(high > low, high - low, LEVELS)
    zeros = np.rint(-low / spans * LEVELS)
    return Grids((spans / LEVELS).astype(np.float32), zeros.astype(np.uint8))
