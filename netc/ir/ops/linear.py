"""Convolutions and matrix products."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from netc.ir.dims import Dim, differ, falls_short
from netc.ir.op import Op, Trait
from netc.ir.ops.windows import Pads, positions, region, slide, taps
from netc.ir.types import (
    Array,
    Ints,
    ShapeError,
    Tensor,
    broadcast,
    describe,
    expect_shape,
    pinned_shape,
)

if TYPE_CHECKING:
    from netc.ir.graph import Value


@dataclass(frozen=True)
class Convolution(Op):
    """What `Conv` and `Deconv` have in common. `pads` has a (before, after) for each axis."""

    stride: Ints
    pads: Pads
    dilation: Ints
    groups: int = 1

    traits = Trait.NARROWS

    def reach(self, weight: Tensor) -> Ints:
        """The extent that one window covers on each axis, gaps included."""
        kernel = pinned_shape(weight.shape[2:], "the kernel")
        return tuple(d * (k - 1) + 1 for k, d in zip(kernel, self.dilation, strict=True))


class Conv(Convolution):
    """Slides `weight` [M, C / groups, *K] over `x` [N, C, *D] and adds `bias` [M]."""

    def is_pointwise(self, weight: Value) -> bool:
        """Whether each result reads the channels of one position, and never padding."""
        return set(weight.shape[2:]) == {1} and not any(map(any, self.pads))

    def infer(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        filters, per_group = weight.shape[:2]
        _check_operands(x, weight, bias, per_group * self.groups, filters)
        axes = zip(x.shape[2:], self.reach(weight), self.stride, self.pads, strict=True)
        steps = (positions(extent + sum(pad), reach, stride) for extent, reach, stride, pad in axes)
        return x.shaped(x.shape[0], filters, *steps)

    def evaluate(self, x: Array, weight: Array, bias: Array | None = None) -> Array:
        padded = np.pad(x, ((0, 0), (0, 0), *self.pads))
        windows = slide(padded, weight.shape[2:], self.stride, self.dilation)
        steps = windows.shape[-len(self.stride) :]
        rows = weight.reshape(self.groups, len(weight) // self.groups, -1)
        y = np.empty((len(x), len(weight), *steps), x.dtype)
        for item, result in zip(windows, y, strict=True):  # one at a time, to bound the memory
            columns = item.reshape(self.groups, -1, math.prod(steps))
            result[...] = (rows @ columns).reshape(result.shape)
        return _biased(y, bias)


class Deconv(Convolution):
    """The transpose of `Conv`, with `weight` [C, M / groups, *K]. `pads` trim the result."""

    def infer(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        filters = weight.shape[1] * self.groups
        _check_operands(x, weight, bias, weight.shape[0], filters)
        axes = zip(x.shape[2:], self.reach(weight), self.stride, self.pads, strict=True)
        extents = [stride * (extent - 1) + reach - sum(pad) for extent, reach, stride, pad in axes]
        if any(falls_short(extent, 1) for extent in extents):
            raise ShapeError(f"the padding leaves nothing of the input, {describe(x.shape)}")
        return x.shaped(x.shape[0], filters, *extents)

    def evaluate(self, x: Array, weight: Array, bias: Array | None = None) -> Array:
        batch, channels, *extents = x.shape
        filters, kernel = weight.shape[1] * self.groups, weight.shape[2:]
        rows = weight.reshape(self.groups, channels // self.groups, -1).swapaxes(1, 2)
        columns = rows @ x.reshape(batch, self.groups, channels // self.groups, math.prod(extents))
        columns = columns.reshape(batch, filters, math.prod(kernel), *extents)
        axes = zip(extents, self.reach(Tensor.of(weight)), self.stride, strict=True)
        full = [stride * (extent - 1) + reach for extent, reach, stride in axes]
        y = np.zeros((batch, filters, *full), x.dtype)
        for i, tap in enumerate(taps(kernel, self.stride, self.dilation, extents)):
            region(y, tap)[...] += columns[:, :, i]
        kept = [(before, n - after) for n, (before, after) in zip(full, self.pads, strict=True)]
        return _biased(region(y, kept), bias)


class MatMul(Op):
    """NumPy's `@`, for operands of two or more axes."""

    def infer(self, a: Tensor, b: Tensor) -> Tensor:
        if differ(a.shape[-1], b.shape[-2]):
            raise ShapeError(f"{describe(a.shape)} cannot be multiplied by {describe(b.shape)}")
        return a.shaped(*broadcast(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])

    def evaluate(self, a: Array, b: Array) -> Array:
        return np.asarray(a @ b)


class Linear(Op):
    """`x` [..., K] times the transpose of `weight` [M, K], plus `bias` [M]."""

    traits = Trait.NARROWS

    def infer(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        outputs, features = weight.shape
        if differ(x.shape[-1], features):
            raise ShapeError(
                f"the input has {x.shape[-1]} features but the weights expect {features}"
            )
        if bias is not None:
            expect_shape(bias.shape, (outputs,), "the bias")
        return x.shaped(*x.shape[:-1], outputs)

    def decompose(self, x: Value, weight: Value, bias: Value | None = None) -> Value:
        rows = x if x.rank > 1 else x.reshape(1, *x.shape)
        y = MatMul()(rows, weight.transpose(1, 0)).reshape(*x.shape[:-1], weight.shape[0])
        return y if bias is None else y + bias


def _check_operands(
    x: Tensor, weight: Tensor, bias: Tensor | None, channels: Dim, filters: Dim
) -> None:
    if x.rank != weight.rank:
        raise ShapeError(f"the input must have {weight.rank} axes, but it is {describe(x.shape)}")
    if differ(x.shape[1], channels):
        raise ShapeError(f"the input has {x.shape[1]} channels but the weights expect {channels}")
    if bias is not None:
        expect_shape(bias.shape, (filters,), "the bias")


def _biased(y: Array, bias: Array | None) -> Array:
    return y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2))
