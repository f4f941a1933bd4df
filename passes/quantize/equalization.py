"""Gives each tensor one scale and zero point, and moves its channels' ratios into the weights.

A ReLU, a pooling or a sum gives f(x / k) = f(x) / k. So the layers before a stretch of those can
divide a channel by any positive factor, if the layers after it multiply it back.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from netc.ir import Array, Node, Op, ops
from netc.ir.ops.quantization import LEVELS
from netc.passes.quantize.channels import Channels
from netc.passes.quantize.grids import Grids
from netc.passes.quantize.placement import Placement, can_be_integer


def by_tensor(placement: Placement, low: Array, high: Array) -> Grids:
    """The finest such grids over these ranges."""
    channels = placement.channels
    rounded = [channels[value] for value in placement.rounded]
    labels = _components(channels.count, [(x, x[:1].repeat(len(x))) for x in rounded])
    tensors = [np.flatnonzero(labels == label) for label in {labels[x[0]] for x in rounded}]
    zeros, needed = np.zeros(channels.count, np.uint8), np.zeros(channels.count)
    shares = np.zeros(channels.count)  # of the largest scale in the tensor
    for numbers in tensors:
        zeros[numbers], needed[numbers] = _common_zero(low[numbers], high[numbers])
        shares[numbers] = needed[numbers] / (needed[numbers].max() or 1)
    factors, scales = _factors(placement, shares), np.ones(channels.count, np.float32)
    for numbers in tensors:
        scales[numbers] = (needed[numbers] / factors[numbers]).max() or 1
    return Grids(scales, zeros, factors)


def takes_factors(node: Node[Op], channels: Channels) -> bool:
    """Whether its constants can take up a factor for each channel that it reads or writes."""
    if node.op == ops.Scale(1) and node.inputs[0] in channels:
        return all(x.is_constant and x.rank == 1 for x in node.inputs[1:])
    return can_be_integer(node, channels)


def _common_zero(low: Array, high: Array) -> tuple[int, Array]:
    """The zero point that wastes the fewest levels, and the scale that each channel then needs."""
    if not low.any():
        return 0, high / LEVELS
    zeros = np.arange(1, LEVELS)[:, None]
    scales = np.maximum(-low / zeros, high / (LEVELS - zeros))
    best = int(((scales / np.where(high > low, high - low, 1)) ** 2).sum(1).argmin())
    return best + 1, scales[best]


def _factors(placement: Placement, shares: Array) -> Array:
    """The largest share among the channels that must have one factor, or 1 where it is pinned."""
    channels, shares = placement.channels, shares.copy()
    ties = []
    for node in placement.graph.nodes:
        if node in channels.movers or takes_factors(node, channels):
            continue
        if _is_homogeneous(node, channels):
            ties += [(channels[x], channels[node.output]) for x in node.inputs if x in channels]
            continue
        for value in filter(channels.__contains__, (*node.inputs, *node.outputs)):
            shares[channels[value]] = 1
    labels, largest = _components(channels.count, ties), np.zeros(channels.count)
    np.maximum.at(largest, labels, shares)
    return np.where(largest > 0, largest, 1).astype(np.float32)[labels]


def _is_homogeneous(node: Node[Op], channels: Channels) -> bool:
    if not node.inputs or node.inputs[0] not in channels:
        return False
    match node.op:
        case ops.Add() | ops.Max() | ops.WeightedSum():
            return all(x in channels and x.shape == node.output.shape for x in node.inputs)
        case ops.ReduceMean(axes=axes):
            return min(axes) > 1
        case ops.PReLU():
            return node.inputs[1].is_stored
    return isinstance(node.op, ops.ReLU | ops.AvgPool | ops.GlobalAvgPool | ops.ResizeBilinear)


def _components(count: int, ties: Iterable[tuple[Array, Array]]) -> Array:
    """For each number, the least that a chain of ties joins it to."""
    labels = np.arange(count)
    ends = np.concatenate([np.zeros((2, 0), int), *map(np.stack, ties)], axis=1)
    while (labels[ends[0]] != labels[ends[1]]).any():
        least = labels[ends].min(0)
        for end in labels[ends]:
            np.minimum.at(labels, end, least)
        labels = labels[labels]
    return labels
