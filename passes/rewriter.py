"""Applies rules to a graph until none fires. It alone edits uses, blob names and origins."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from netc.ir import Graph, Node, Op, Origin, Value
from netc.ir.ops import Input, Output, Stored
from netc.ir.verifier import InvalidGraphError
from netc.passes.context import Context

_DEEPEST = 100  # rewrites of what a rewrite emitted; real chains are a few long


class Declined(NamedTuple):
    """The rule found its pattern but may not fire. `--remarks` shows the reason."""

    reason: str


Outcome: TypeAlias = Value | tuple[Value, ...] | Declined | None


class Rule(NamedTuple):
    roots: tuple[type[Op], ...]
    function: Callable[[Any, Context], Outcome]


def rewrite(*roots: type[Op]) -> Callable[[Callable[[Any, Context], Outcome]], Rule]:
    """Makes a rule of `function(node, context)`, for nodes of these ops.

    It emits and returns what replaces the node's results, or None where its pattern is absent.
    """
    return lambda function: Rule(roots, function)


def apply(graph: Graph, context: Context, *rules: Rule) -> bool:
    """Applies the rules in one sweep. New nodes are visited next, so chains take linear time."""
    pending = [(node, 0) for node in reversed(graph.nodes)]
    kept: list[Node[Op]] = []
    erased: set[Node[Op]] = set()
    while pending:
        node, depth = pending.pop()
        if node in erased:
            continue
        for rule in rules:
            if not isinstance(node.op, rule.roots):
                continue
            if (emitted := _try(rule, node, context, erased)) is not None:
                if depth > _DEEPEST:
                    name = rule.function.__name__
                    raise InvalidGraphError(f"`{name}` does not converge on {node}")
                pending += [(new, depth + 1) for new in reversed(emitted)]
                break
        else:
            kept.append(node)
    graph.nodes = [node for node in kept if node not in erased]
    return bool(erased)


def rebuild(graph: Graph, function: Callable[[Node[Op]], tuple[Value, ...] | None]) -> bool:
    """Rewrites the nodes in one sweep, for a pass that changes the types along a stretch of them.

    `function` emits and returns what replaces a node's results, or None to keep the node. Within
    the stretch it returns no results, and must then replace each of the node's readers too.
    """
    nodes, graph.nodes = graph.nodes, []
    changed = False
    for node in nodes:
        with graph.at(*node.origins):
            results = function(node)
        if results is None:
            graph.nodes.append(node)
            continue
        for old, new in zip(node.outputs, results, strict=bool(results)):
            _redirect(old, new, is_new=True)
        node.set_inputs(())
        changed = True
    return changed


def prune(graph: Graph, is_needed: Callable[[Node[Op]], bool]) -> bool:
    """Removes the unneeded nodes. It asks from last to first, so each sees only live readers."""
    kept = []
    for node in reversed(graph.nodes):
        if is_needed(node):
            kept.append(node)
        else:
            node.set_inputs(())
    changed = len(kept) < len(graph.nodes)
    graph.nodes = kept[::-1]
    return changed


def _try(
    rule: Rule, node: Node[Op], context: Context, erased: set[Node[Op]]
) -> list[Node[Op]] | None:
    """Applies one rule to a node, and returns the new nodes if it fired."""
    graph = node.graph
    emitted: list[Node[Op]] = []
    graph.nodes, graph.origins = emitted, node.origins
    outcome = rule.function(node, context)
    graph.origins = ()
    if outcome is None or isinstance(outcome, Declined):
        assert not emitted, f"`{rule.function.__name__}` emitted nodes and then did not fire"
        if outcome:
            context.declined.append((node.origin, outcome.reason))
        return None

    results = (outcome,) if isinstance(outcome, Value) else outcome
    for old, new in zip(node.outputs, results, strict=True):
        _redirect(old, new, is_new=new.node in emitted)
    _credit_absorbed(node, emitted)
    _erase(node, erased)
    for unused in reversed(emitted):
        if unused not in erased and _is_dead(unused):
            _erase(unused, erased)
    return emitted


def _redirect(old: Value, new: Value, *, is_new: bool) -> None:
    if not old.type.admits(new.type):
        raise InvalidGraphError(f"{old} cannot be replaced by {new}")
    old.replace_with(new)
    if new.blob is None and (is_new or not new.is_stored):
        new.blob = old.blob


def _credit_absorbed(node: Node[Op], emitted: Sequence[Node[Op]]) -> None:
    """Adds the origins of bypassed producers to the nodes that replace them."""
    for value in node.inputs:
        producer = value.node
        if not producer.inputs or not value.is_private_to(node):
            continue
        if any(producer.inputs[0] in new.inputs for new in emitted):
            for new in emitted:
                new.origins = _merged_origins(new, node, producer)


def _merged_origins(new: Node[Op], old: Node[Op], producer: Node[Op]) -> tuple[Origin, ...]:
    """Joins two nodes' origins. The layer whose op survives comes first, and names the node."""
    if type(new.op) is type(old.op) is not type(producer.op):
        return tuple(dict.fromkeys(new.origins + producer.origins))
    if isinstance(new.op, Stored):
        return (producer.origin,)
    # A folded chain may be thousands of layers long, and a layer can repeat only at its ends.
    ends = producer.origins[0], producer.origins[-1]
    return producer.origins + tuple(origin for origin in new.origins if origin not in ends)


def _erase(node: Node[Op], erased: set[Node[Op]]) -> None:
    """Removes a node, and what only it read, so that later guards see the true uses."""
    doomed = [node]
    while doomed:
        node = doomed.pop()
        erased.add(node)
        producers = dict.fromkeys(value.node for value in node.inputs)
        node.set_inputs(())
        doomed += filter(_is_dead, producers)


def _is_dead(node: Node[Op]) -> bool:
    if any(value.users for value in node.outputs):
        return False
    if isinstance(node.op, Input | Output):
        return False
    return isinstance(node.op, Stored) or not node.op.defines
