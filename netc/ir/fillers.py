"""How a parameter starts before any training."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np

from netc.ir.types import Array, Ints

KINDS = ("constant", "uniform", "gaussian", "xavier", "msra", "positive_unitball", "bilinear")


class Filler(NamedTuple):
    kind: str = "constant"
    value: float = 0.0
    low: float = 0.0
    high: float = 1.0
    mean: float = 0.0
    std: float = 1.0
    sparse: int = -1
    fan: Literal["FAN_IN", "FAN_OUT", "AVERAGE"] = "FAN_IN"

    @property
    def is_random(self) -> bool:
        return self.kind not in ("constant", "bilinear")

    def draw(self, shape: Ints, seed: int) -> Array:
        if self.kind == "constant":
            return np.full(shape, self.value, np.float32)
        if self.kind == "bilinear":
            return np.broadcast_to(_bilinear(shape[-1]), shape).astype(np.float32)

        random = np.random.default_rng(seed)
        if self.kind in ("gaussian", "msra"):
            values = np.asarray(random.standard_normal(shape, np.float32))
        else:
            values = np.asarray(random.random(shape, np.float32))
        gain, offset = self._spread(shape)
        values *= gain
        values += offset
        if self.kind == "gaussian" and self.sparse >= 0 and shape:
            values *= random.random(shape, np.float32) < self.sparse / shape[0]
        if self.kind == "positive_unitball":
            values /= values.sum(tuple(range(1, len(shape))), keepdims=True)
        return values

    def _spread(self, shape: Ints) -> tuple[float, float]:
        # Caffe takes the fans from the first two axes, whatever the layer makes of them.
        fan_in, fan_out = (math.prod(shape) / max(n, 1) for n in (*shape, 1, 1)[:2])
        fans = {"FAN_IN": fan_in, "FAN_OUT": fan_out, "AVERAGE": (fan_in + fan_out) / 2}
        fan = max(fans[self.fan], 1)
        return {
            "uniform": (self.high - self.low, self.low),
            "gaussian": (self.std, self.mean),
            "xavier": (2 * math.sqrt(3 / fan), -math.sqrt(3 / fan)),
            "msra": (math.sqrt(2 / fan), 0.0),
            "positive_unitball": (1.0, 0.0),
        }[self.kind]


def _bilinear(size: int) -> Array:
    """Caffe 1.0's bilinear kernel. Later commits moved the centre for sizes of 2 and 3 modulo 4."""
    factor = (size + 1) // 2
    centre = (2 * factor - 1 - factor % 2) / (2 * factor)
    ramp = 1 - np.abs(np.arange(size) / factor - centre)
    return np.outer(ramp, ramp)
