"""Replaces each op that the target cannot spell by its parts, and refuses one that has none."""

from __future__ import annotations

from netc.ir import Graph, Node, Op, Origin, ShapeError, ops
from netc.passes.context import Context
from netc.passes.legalize import long_sums
from netc.passes.rewriter import Outcome, apply, rewrite
from netc.passes.simplify.fold_constants import fold
from netc.support.diagnostics import error


def run(graph: Graph, context: Context) -> bool:
    # Parts that depend on shapes alone, such as PriorBox's, fold before the target is asked.
    changed = apply(graph, context, *long_sums.RULES, decompose, fold)
    refused: set[Origin] = set()
    for node in graph.operations:
        if node.origin not in refused and not context.target.spells(node):
            refused.add(node.origin)
            context.report.add(context.target.refusal(node))
    context.report.stop_on_errors()
    return changed


@rewrite(Op)
def decompose(node: Node[Op], context: Context) -> Outcome:
    if isinstance(node.op, ops.Input | ops.Output | ops.Stored) or context.target.spells(node):
        return None
    try:
        return node.op.decompose(*node.inputs)
    except ShapeError as fault:
        raise error(fault.code, f"in {node.origin}, {fault}", node.origin.span) from None
