"""Makes one wide convolution of those that read one input alike, as in Inception and in SSD."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from netc.ir import Array, Graph, Node, Op, Value, ops
from netc.passes.context import Context
from netc.passes.rewriter import apply, rewrite
from netc.passes.schedule.kernels import is_pointwise

_VECTOR = 8  # channels; a slice that starts elsewhere could not be read in whole vectors


class Sibling(NamedTuple):
    conv: Node[ops.Conv]
    last: Node[Op]  # its ReLU, or else the convolution again

    @property
    def bias(self) -> Array:
        _, weight, *bias = self.conv.inputs
        return bias[0].array if bias else np.zeros(len(weight.array), np.float32)


def run(graph: Graph, context: Context) -> bool:
    """conv(x, v), conv(x, w) = slices of conv(x, concat(v, w)), and likewise with one ReLU."""
    families: dict[object, list[Sibling]] = {}
    for conv in graph.find(ops.Conv):
        if sibling := _sibling(conv):
            x, weight = conv.inputs[:2]
            families.setdefault((x, weight.shape[2:], conv.op, sibling.last.op), []).append(sibling)
    family_of = {s.last: family for family in families.values() if family[1:] for s in family}
    slices: dict[Node[Op], tuple[Value, int]] = {}

    @rewrite(ops.Conv, ops.ReLU)
    def take_slice(node: Node[Op], context: Context) -> Value | None:
        if node not in family_of:
            return None
        if node not in slices:
            slices.update(_merge(family_of[node]))
        merged, start = slices[node]
        return merged.slice(1, start, start + node.output.shape[1])

    return apply(graph, context, take_slice)


def _sibling(conv: Node[ops.Conv]) -> Sibling | None:
    _, weight, *bias = conv.inputs
    if not all(value.is_constant for value in (weight, *bias)) or conv.op.groups != 1:
        return None
    users = list(conv.output.users)
    is_head = all(isinstance(user.op, ops.Transpose) for user in users)  # read value by value
    if len(weight.array) % _VECTOR and not is_head:
        return None
    if len(users) == 1 and isinstance(users[0].op, ops.ReLU):
        return Sibling(conv, users[0])
    # Any other epilogue could not follow a slice, and would need a kernel of its own.
    has_epilogue = any(is_pointwise(user) for user in users)
    return None if has_epilogue else Sibling(conv, conv)


def _merge(family: list[Sibling]) -> dict[Node[Op], tuple[Value, int]]:
    # The one that starts a Concat goes last, so that the Concat can carry on in the same buffer.
    family = sorted(family, key=lambda x: (len(x.bias) % _VECTOR != 0, _starts_concat(x)))
    conv, last = family[0]
    weights = [sibling.conv.inputs[1].array for sibling in family]
    with conv.graph.at(*(origin for sibling in family for origin in sibling.conv.origins)):
        bias = np.concatenate([sibling.bias for sibling in family])
        merged = conv.op(conv.inputs[0], np.concatenate(weights), bias)
    if last is not conv:
        with conv.graph.at(*(origin for sibling in family for origin in sibling.last.origins)):
            merged = last.op(merged)
    starts = np.cumsum([0, *map(len, weights)]).tolist()
    return {sibling.last: (merged, start) for sibling, start in zip(family, starts, strict=False)}


def _starts_concat(sibling: Sibling) -> bool:
    y = sibling.last.output
    return any(isinstance(user.op, ops.Concat) and user.inputs[0] is y for user in y.users)
