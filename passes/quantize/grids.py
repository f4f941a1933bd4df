"""Chooses the scale and the zero point of each channel of the 8-bit activations."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from netc.ir import Array
from netc.ir.ops.quantization import LEVELS
from netc.passes.quantize.placement import Placement
from netc.passes.quantize.statistics import Statistics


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
    low, high = statistics.low.copy(), statistics.high.copy()
    spans = statistics.high - statistics.low
    for value in filter(placement.is_read, placement.rounded):
        numbers = placement.channels[value]
        own = spans[numbers]
        if value in placement.exact and len(own) <= 4:
            continue
        widest = own.max() or 1.0
        alpha = 0.75
        wanted = np.maximum(own, widest * 1e-3) ** alpha * widest ** (1 - alpha) * 1.1
        below = np.where(own > 0, -statistics.low[numbers] / np.maximum(own, 1e-30), 0)
        np.minimum.at(low, numbers, -wanted * below)
        np.maximum.at(high, numbers, wanted * (1 - below))
    return low, high


def by_channel(low: Array, high: Array) -> Grids:
    """The finest grid over each range that has 0 on it."""
    spans = np.where(high > low, high - low, LEVELS)
    zeros = np.rint(-low / spans * LEVELS)
    return Grids((spans / LEVELS).astype(np.float32), zeros.astype(np.uint8))
