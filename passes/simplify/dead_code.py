"""Removes what no output depends on.

Inputs stay, so that every level gives a model with the same signature.
"""

from __future__ import annotations

from netc.ir import Graph, Node, Op
from netc.ir.ops import Input, Output
from netc.passes.context import Context
from netc.passes.rewriter import prune


def run(graph: Graph, context: Context) -> bool:
    return remove_unused(graph)


def remove_unused(graph: Graph) -> bool:
    has_counts = any(node.op.defines for node in graph.nodes)
    wanted_symbols: set[str] = set()

    def is_needed(node: Node[Op]) -> bool:
        nonlocal wanted_symbols
        is_read = any(value.users for value in node.outputs)
        if not (is_read or isinstance(node.op, Input | Output) or node.op.defines & wanted_symbols):
            return False
        if has_counts:
            wanted_symbols = (wanted_symbols | node.op.symbols) - node.op.defines
        return True

    return prune(graph, is_needed)
