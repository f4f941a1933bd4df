"""Gives each op an engine and a device: those that the user named, or the target's own choice."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from netc.ir import Graph
from netc.passes.context import Context
from netc.support.diagnostics import Report, listing, suggest


def run(graph: Graph, context: Context) -> bool:
    target = context.target
    forced = target.forced_engines
    unmatched = dict.fromkeys(filter(None, forced))
    present: dict[str, None] = {}
    changed = False
    for node in graph.operations:
        types = target.op_types(node)
        present.update(dict.fromkeys(types))
        named = next((name for name in types if name in forced), "")
        unmatched.pop(named, None)
        choice = target.choose_engine(node, forced.get(named)), target.device
        changed |= choice != (node.engine, node.device)
        node.engine, node.device = choice
    warn_of_unmatched(unmatched, present, context.report)
    return changed


def warn_of_unmatched(names: Iterable[str], present: Collection[str], report: Report) -> None:
    for name in names:
        advice = suggest(name, present) or f"it has {listing(present)}"
        message = f"`--engine` names the op type `{name}`, which this network lacks"
        report.warn("unused-option", message, help=advice)
