"""What an engine has to know of a layer to say whether it can run it, and at what cost."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from netc.ir import DType, Trait, Value, ops
from netc.passes.schedule.buffers import width
from netc.passes.schedule.fused import Fused, Window
from netc.passes.schedule.machine import Kind
from netc.passes.schedule.sizes import typical

CACHED_MODEL = 12 << 20  # bytes of weights that stay in the last-level cache from run to run
_RECTIFIED, _POOLED = 0.6, 0.75  # the values that a ReLU leaves, and a max pooling after it


@dataclass
class Problem:
    """A fused group at its typical size. `channels` and `filters` are those of one group."""

    fused: Fused
    sizes: Mapping[str, int]
    is_planar: bool  # its input has Caffe's layout
    has_source: bool  # its input is computed a band at a time, by the layer before
    is_cached: bool  # the model's weights fit the last-level cache

    @property
    def kind(self) -> Kind:
        return self.fused.kind

    @property
    def is_product(self) -> bool:
        """Whether it is an inner product, or a convolution that mixes channels."""
        if self.kind == Kind.DEPTHWISE:
            return width(self.fused.y) != width(self.fused.x)
        return self.kind in (Kind.CONV, Kind.LINEAR)

    @cached_property
    def window(self) -> Window:
        return self.fused.window

    @property
    def dtype(self) -> DType:
        """Of its weights."""
        return self.fused.lead.inputs[1].dtype

    @cached_property
    def channels(self) -> int:
        return width(self.fused.x) // self.window.groups

    @cached_property
    def filters(self) -> int:
        return width(self.fused.y) // self.window.groups

    @cached_property
    def extents(self) -> tuple[int, ...]:
        """The images, the height and the width of the result."""
        batch, _, *sides = self.fused.y.shape
        return tuple(typical(n, self.sizes) for n in (batch, *(sides or (1, 1))))

    @property
    def pixels(self) -> int:
        images, height, breadth = self.extents
        return images * height * breadth

    @property
    def taps(self) -> int:
        return self.window.kernel[0] * self.window.kernel[1]

    @property
    def spacing(self) -> int:
        """The pixels of the input to each of the result."""
        return self.window.stride[0] * self.window.stride[1]

    @cached_property
    def inside(self) -> float:
        """About the share of its taps that fall on the image, and not on the padding."""
        axes = zip(*self.window[:3], self.extents[1:], strict=True)
        lost = (sum(p * (p + 1) / 2 for p in sides) / (k * s * n) for k, s, sides, n in axes)
        return float(max(1 - sum(lost), 0.5))

    @property
    def is_dense_3x3(self) -> bool:
        """Whether its window is 3x3, with no stride and no dilation."""
        return (self.window.kernel, self.spacing, self.window.dilation) == ((3, 3), 1, (1, 1))

    @property
    def covers_image(self) -> bool:
        """Whether the one window of an image is all of it."""
        is_dense = not any(map(any, self.window.pads)) and self.window.dilation == (1, 1)
        return is_dense and self.window.kernel == (self.fused.x.shape[2:] or (1, 1))

    @cached_property
    def density(self) -> float:
        """The share of its input that is taken not to be zero."""
        return _density(self.fused.core[0].inputs[0])

    @cached_property
    def may_skip(self) -> bool:
        """Whether zeros may be skipped. A zero times an infinite weight is NaN, so not then."""
        if not self.is_product or self.is_planar or self.window.groups > 1:
            return False
        with np.errstate(all="ignore"):
            return bool(np.isfinite(self.fused.lead.inputs[1].array.sum(dtype=np.float32)))


def _density(value: Value, depth: int = 64) -> float:
    node = value.node
    match node.op:
        case ops.ReLU(slope=0) | ops.Clip(low=0) | ops.Saturate():
            return _RECTIFIED
        case ops.MaxPool(kernel=kernel) if depth and kernel != (1, 1):
            return max(_density(node.inputs[0], depth - 1), _POOLED)
        case op if depth and (op.has(Trait.MOVES) or isinstance(op, ops.MaxPool)):
            whole = max(node.inputs, key=lambda x: x.type.size == value.type.size)
            return _density(whole, depth - 1)
    return 1
