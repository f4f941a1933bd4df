"""Runs a graph in NumPy. This is the meaning that every pass and target must keep."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from netc.ir.dims import Expr, substitute
from netc.ir.graph import Graph, Node, Origin, Value
from netc.ir.op import Op
from netc.ir.ops.leaves import Input, Output
from netc.ir.types import Array, ShapeError, Tensor, agree, describe
from netc.support.diagnostics import error, listing


def run(graph: Graph, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Runs the graph, and returns its outputs by name."""
    outputs = graph.outputs
    wanted = set(outputs.values())
    found = {value: array for value, array in trace(graph, inputs) if value in wanted}
    return {name: found[value] for name, value in outputs.items()}


def trace(
    graph: Graph, inputs: Mapping[str, Array], alter: Callable[[Value, Array], Array] | None = None
) -> Iterator[tuple[Value, Array]]:
    """Runs the graph, and yields every value as it is computed.

    With `alter`, the run goes on from what that makes of each result.
    """
    if missing := [name for name in graph.inputs if name not in inputs]:
        raise error("missing-input", f"no value was given for {listing(missing)}")
    last_user = {value: node for node in graph.nodes for value in node.inputs}
    live: dict[Value, Array] = {}
    sizes: dict[str, int] = {}
    for name, x in graph.inputs.items():
        _bind(x, np.asarray(inputs[name]), sizes)
    for each in graph.requirements:
        if not each.holds(sizes):
            raise error("shape-mismatch", str(each), each.origin.span)
    for node in graph.nodes:
        if isinstance(node.op, Output):
            continue
        if isinstance(node.op, Input):
            results: Sequence[Array] = [np.asarray(inputs[node.op.name], node.output.dtype.numpy)]
        else:
            results = step(node, [live[value] for value in node.inputs], sizes)
        for value in node.inputs:
            if last_user[value] is node:
                live.pop(value, None)
        for value, array in zip(node.outputs, results, strict=True):
            array = np.asarray(array, value.dtype.numpy)  # NumPy widens a product of bfloat16
            if alter:
                array = alter(value, array)
            _bind(value, array, sizes)
            if value in last_user:
                live[value] = array
            yield value, array


def evaluate(op: Op, operands: Sequence[Array]) -> tuple[Array, ...]:
    # Caffe lets infinities and NaNs through without a word.
    with np.errstate(all="ignore"):
        results = op.evaluate(*operands)
    return tuple(map(np.asarray, results if isinstance(results, tuple) else (results,)))


def expansion(op: Op, types: Sequence[Tensor]) -> Graph:
    """A composite's decomposition as a graph of its own."""
    graph = Graph(op.kind)
    with graph.at(Origin(op.kind, op.kind)):
        results = op.decompose(*(graph.add_input(str(i), type) for i, type in enumerate(types)))
    assert results is not None, f"{op.kind} is neither primitive nor composite"
    for i, value in enumerate(results if isinstance(results, tuple) else (results,)):
        graph.add_output(str(i), value)
    return graph


def step(node: Node[Op], operands: Sequence[Any], sizes: dict[str, int]) -> tuple[Array, ...]:
    op = node.op.bind(sizes)
    try:
        if sizes:  # what could not be proved about the symbols is checked now
            op.infer(*map(Tensor.of, operands))
        return evaluate(op, operands)
    except ShapeError as fault:
        raise error(fault.code, f"in {node.origin}, {fault}", node.origin.span) from None
    except IndexError as fault:
        message = f"{node.origin} was given an index that is out of range: {fault}"
        raise error("bad-index", message, node.origin.span) from None


def _bind(value: Value, array: Array, sizes: dict[str, int]) -> None:
    for dim, extent in zip(value.shape, array.shape, strict=False):
        if isinstance(dim, Expr) and dim.name:
            sizes.setdefault(dim.name, extent)
    if not agree(wanted := substitute(value.shape, sizes), array.shape):
        message = f"`{value.name}` has shape {describe(array.shape)}, expected {describe(wanted)}"
        raise error("shape-mismatch", message, value.node.origin.span)
