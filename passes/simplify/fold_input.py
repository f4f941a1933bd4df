"""Folds scaling, shifting, channel swaps and zero padding into the convolution that follows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from netc.ir import Graph, Node, Value, ops
from netc.passes.context import Context
from netc.passes.rewriter import Declined, apply, rewrite
from netc.passes.simplify.affine import Affine


def run(graph: Graph, context: Context) -> bool:
    return apply(graph, context, absorb_padding, absorb_affine, absorb_channel_order)


@rewrite(ops.Conv)
def absorb_padding(conv: Node[ops.Conv], context: Context) -> Value | None:
    """conv(pad(x, p), pads=q) = conv(x, pads=p + q), for zeros on the spatial axes."""
    pad = conv.inputs[0].produced_by(ops.Pad)
    if pad is None or pad.op.value != 0 or pad.op.symbols:
        return None
    batch, channels, *spatial = pad.op.all_pads(conv.output.rank)
    if batch + channels != (0, 0, 0, 0):
        return None
    pads = tuple((a, b) for a, b in np.add(np.array(spatial), conv.op.pads).tolist())
    return replace(conv.op, pads=pads)(pad.inputs[0], *conv.inputs[1:])


@rewrite(ops.Conv)
def absorb_affine(conv: Node[ops.Conv], context: Context) -> Value | Declined | None:
    """conv(k * x + c, w, b) = conv(x, w * k, b + sum(w * c)), unless c meets padding."""
    y, weight, *bias = conv.inputs
    if not (affine := Affine.of(y.node)):
        return None
    if reason := _obstacle(conv):
        return reason
    groups, (filters, per_group) = conv.op.groups, weight.array.shape[:2]
    if not (maps := affine.along(1, groups * per_group)):
        return Declined("the layer before it does not act on whole channels")
    gain, offset = (array.reshape(groups, 1, per_group, 1) for array in maps)
    if offset.any() and any(map(any, conv.op.pads)):
        return Declined("its padding is zero after the shift before it, and would not be if folded")

    cells = weight.array.reshape(groups, filters // groups, per_group, -1)
    shift = (cells * offset).sum((2, 3)).reshape(filters) + (bias[0].array if bias else 0)
    scaled = (cells * gain).reshape(weight.array.shape)
    return conv.op(y.node.inputs[0], scaled, *([shift] if bias or shift.any() else []))


@rewrite(ops.Conv)
def absorb_channel_order(conv: Node[ops.Conv], context: Context) -> Value | Declined | None:
    """conv(x[:, order], w) = conv(x, w[:, inverse of order])."""
    y, weight, *bias = conv.inputs
    take = y.produced_by(ops.Take)
    if take is None or take.op.axis != 1 or not take.inputs[1].is_constant or conv.op.groups != 1:
        return None
    x, order = take.inputs
    if x.shape != y.shape or sorted(order.array) != list(range(len(order.array))):
        return None
    return _obstacle(conv) or conv.op(x, weight.array[:, np.argsort(order.array)], *bias)


def _obstacle(conv: Node[ops.Conv]) -> Declined | None:
    y, *parameters = conv.inputs
    if not y.is_private_to(conv):
        return Declined(f"`{y.name}` is also needed as it is")
    if not all(value.is_constant for value in parameters):
        return Declined("its weights are not constant")
    return None
