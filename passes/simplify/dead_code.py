"""Removes what no output depends on.

Inputs stay, so that every level gives a model with the same signature.
"""

from __future__ import annotations

from netc.ir import Graph
from netc.ir.ops import Input, Output
from netc.passes.context import Context


def run(graph: Graph, context: Context) -> bool:
    has_counts = any(node.op.defines for node in graph.nodes)
    wanted_symbols: set[str] = set()
    kept = []
    for node in reversed(graph.nodes):
        is_read = any(value.users for value in node.outputs)
        if is_read or isinstance(node.op, Input | Output) or node.op.defines & wanted_symbols:
            kept.append(node)
            if has_counts:
                wanted_symbols = (wanted_symbols | node.op.symbols) - node.op.defines
        else:
            node.set_inputs(())
    changed = len(kept) < len(graph.nodes)
    graph.nodes = kept[::-1]
    return changed
