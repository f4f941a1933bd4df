"""What the calibration learns from its samples, in memory that does not grow with their number."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from netc.ir import Array, Node, Op, interpreter, ops
from netc.ir.ops.windows import slide
from netc.passes.quantize.placement import Placement
from netc.support.diagnostics import error

_WINDOWS = 512  # of each layer in each run
_LONGEST_FILTER = 1200  # for a covariance, which has the square of it
# For the layers with a covariance, the smallest first. Each weight takes a bit or two of the file.
_MOST_WEIGHTS = 1 << 20


class Moments:
    """The mean of the windows that a layer's filters read, and their covariance if asked for."""

    def __init__(self, layer: Node[Op], *, with_covariance: bool) -> None:
        self._op, weight = layer.op, layer.inputs[1].array
        self._kernel = weight.shape[2:]
        groups, length = getattr(layer.op, "groups", 1), weight[0].size
        self.count = 0
        self._sums = np.zeros((groups, length))
        self._products = np.zeros((groups, length, length)) if with_covariance else None

    def add(self, x: Array, random: np.random.Generator) -> None:
        # In float32, the rounding of a flat picture's products would outweigh its variance.
        columns = self._windows(x, random).reshape(*self._sums.shape, -1).astype(float)
        self.count += columns.shape[2]
        self._sums += columns.sum(2)
        if self._products is not None:
            self._products += columns @ columns.swapaxes(1, 2)

    @property
    def mean(self) -> Array:
        """[groups, weights of a filter]."""
        return self._sums / max(self.count, 1)

    @property
    def covariance(self) -> Array | None:
        if self._products is None:
            return None
        mean = self.mean
        return np.asarray(self._products / max(self.count, 1) - mean[:, :, None] * mean[:, None])

    def _windows(self, x: Array, random: np.random.Generator) -> Array:
        """Some of them, along the last axis."""
        if not isinstance(op := self._op, ops.Conv):
            return x.T
        windows = slide(np.pad(x, ((0, 0), (0, 0), *op.pads)), self._kernel, op.stride, op.dilation)
        places = (len(x), *windows.shape[x.ndim :])
        count = math.prod(places)
        chosen = np.sort(random.choice(count, min(count, _WINDOWS), replace=False))
        index: tuple[Any, ...] = (..., *np.unravel_index(chosen, places))
        return np.asarray(np.moveaxis(windows, 0, x.ndim - 1)[index])


class Statistics:
    """The range of each channel that is read in 8 bits, and the moments of each layer's input."""

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        channels = placement.channels.count
        self.low, self.high = np.zeros(channels), np.zeros(channels)  # with 0 between them
        self.counts = np.zeros(channels)  # of the elements seen
        self.gaps = np.full(channels, np.inf)  # the least between two values of an image's channel
        fitted = set(_worth_a_covariance(placement.layers))
        self.moments = {x: Moments(x, with_covariance=x in fitted) for x in placement.layers}
        self._random = np.random.default_rng(0)

    def add(self, name: str, inputs: Mapping[str, Array]) -> None:
        """Runs the float network on one sample."""
        placement = self._placement
        for value, array in interpreter.trace(placement.graph, inputs):
            if not (placement.is_read(value) and array.size):
                continue
            axes, numbers = (0, *range(2, array.ndim)), placement.channels[value]
            low, high = array.min(axes), array.max(axes)
            if not np.isfinite([low, high]).all():
                message = f"`{value.name}` has infinities or NaNs on `{name}`, which 8 bits lack"
                raise error("bad-calibration", message, value.node.origin.span)
            np.minimum.at(self.low, numbers, low)
            np.maximum.at(self.high, numbers, high)
            np.add.at(self.counts, numbers, array.size // len(numbers))
            if value in placement.given and array.ndim > 2:
                planes = np.sort(array.swapaxes(0, 1).reshape(len(numbers), -1))
                gaps = np.diff(planes)
                np.minimum.at(self.gaps, numbers, gaps.min(1, where=gaps > 0, initial=np.inf))
            for layer in value.users:
                if layer in self.moments:
                    self.moments[layer].add(array, self._random)


def _worth_a_covariance(layers: Iterable[Node[Op]]) -> Iterable[Node[Op]]:
    room = _MOST_WEIGHTS
    for layer in sorted(layers, key=lambda layer: layer.inputs[1].array.size):
        weight = layer.inputs[1].array
        if weight[0].size <= _LONGEST_FILTER and (room := room - weight.size) >= 0:
            yield layer
