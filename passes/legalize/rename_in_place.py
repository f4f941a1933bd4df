"""Lets a result take its operand's blob, where the target allows it and the operand is dead.

Inputs and weights are never overwritten. A Dropout that the source had in place gets a blob of its
own, `NAME_unique`. Readers hold values and not names, so all of them follow.
"""

from __future__ import annotations

from collections.abc import Iterator

from netc.ir import Graph, Value, ops
from netc.passes.context import Context
from netc.support.names import Namer


def run(graph: Graph, context: Context) -> bool:
    changed = False
    for chain, name in _named(_chains(graph, context), graph):
        for value in chain:
            changed |= value.buffer != name
            value.buffer = name
    return changed


def _chains(graph: Graph, context: Context) -> list[list[Value]]:
    """The values that share each blob, in the order in which they hold it."""
    last_reader = {value: node for node in graph.operations for value in node.inputs}
    kept = set(graph.outputs.values())
    chains: list[list[Value]] = []
    ending_in: dict[Value, list[Value]] = {}
    for node in graph.operations:
        allowed = context.target.overwrites(node)
        dead = [x for x in allowed if x in ending_in and last_reader[x] is node and x not in kept]
        for value in node.outputs:
            if dead and value is node.outputs[0]:
                chain = ending_in.pop(dead[0])
            else:
                chains.append(chain := [])
            chain.append(value)
            ending_in[value] = chain
    return chains


def _named(chains: list[list[Value]], graph: Graph) -> Iterator[tuple[list[Value], str]]:
    """Names each chain's blob after its last value, which it holds once the net has run."""
    outputs = graph.outputs
    exported = {value: name for name, value in reversed(outputs.items())}
    namer = Namer([*graph.inputs, *outputs, ""])
    # An output that follows a Dropout is copied to its name at the very end, so that is free.
    spare = {exported.get(chain[-1]) for chain in chains if _is_in_place_dropout(chain[0])}
    for chain in chains:
        first, last = chain[0], chain[-1]
        if _is_in_place_dropout(first):
            yield chain, namer(f"{first.name}_unique")
        elif last in exported:
            yield chain, exported[last]
        elif last.name in spare:
            spare.remove(last.name)
            yield chain, last.name
        else:
            yield (
                chain,
                namer(last.name if last.blob else f"{last.name}_{last.node.op.kind.lower()}"),
            )


def _is_in_place_dropout(value: Value) -> bool:
    return bool(value.produced_by(ops.Dropout) and value.blob and value.blob.version)
