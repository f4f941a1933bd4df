"""Gives up training: parameters become constants, and Dropout goes.

Parameters that `--reinit` made fresh are still to be trained, so they stay, and Dropout with them.
"""

from __future__ import annotations

from netc.ir import Graph, Node, Value, ops
from netc.passes.context import Context
from netc.passes.rewriter import Declined, apply, rewrite


def run(graph: Graph, context: Context) -> bool:
    will_train = any(node.op.fresh for node in graph.find(ops.Parameter))
    return apply(graph, context, freeze, *([] if will_train else [drop_training_op]))


@rewrite(ops.Parameter)
def freeze(node: Node[ops.Parameter], context: Context) -> Value | Declined:
    if node.op.fresh:
        return Declined("`--reinit` made it fresh")
    return node.graph.constant(node.op.array, node.output.dtype)


@rewrite(ops.Dropout, ops.StopGradient)
def drop_training_op(node: Node[ops.Identity], context: Context) -> Value:
    return node.inputs[0]
