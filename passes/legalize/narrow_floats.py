"""Moves the network to `--dtype`, and leaves in float32 what a 16-bit float would ruin.

That is sums of squares, which overflow, and indices and coordinates, which it cannot hold exactly.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from netc.ir import Array, DType, Graph, Node, Op, Tensor, Trait, Value, ops
from netc.passes.context import Context
from netc.support.diagnostics import error


def run(graph: Graph, context: Context) -> bool:
    dtype = DType(context.target.dtype)
    if any(value.dtype == dtype for node in graph.nodes for value in node.outputs):
        return False
    exact, io_dtype = exact_values(graph), DType(context.target.settings.io_precision)
    narrower = _Narrower(graph)
    nodes, graph.nodes = graph.nodes, []
    for node in nodes:
        with graph.at(*node.origins):
            if isinstance(node.op, ops.Input):
                is_kept = node.output in exact or not node.output.dtype.is_float
                type = node.op.type if is_kept else Tensor(io_dtype, node.op.type.shape)
                narrower.define(node, replace(node.op, type=type), DType.FLOAT32)
            elif isinstance(node.op, ops.Output):
                is_exact = node.inputs[0] in exact
                narrower.define(node, node.op, DType.FLOAT32 if is_exact else io_dtype)
            elif not isinstance(node.op, ops.Stored):
                narrow = exact.isdisjoint(node.outputs) and (
                    node.op.has(Trait.NARROWS)
                    or (_follows(node.op, context) and narrower.reaches(node, dtype))
                )
                narrower.define(node, node.op, dtype if narrow else DType.FLOAT32)
    return True


def _follows(op: Op, context: Context) -> bool:
    is_linear = isinstance(op, ops.Power) and op.power == 1
    return is_linear or op.has(Trait.ANY_FLOAT) or isinstance(op, context.target.widens)


def exact_values(graph: Graph) -> set[Value]:
    """The floats that hold indices or coordinates, also while they are only moved about."""
    exact: set[Value] = set()
    for node in reversed(graph.nodes):
        exact.update(node.inputs[i] for i in node.op.index_operands)
        if node.op.has(Trait.MOVES) and node.output in exact:
            exact.update(node.inputs)
    for node in graph.nodes:
        moves_exact = node.op.has(Trait.MOVES) and not exact.isdisjoint(node.inputs)
        if moves_exact or node.op.has(Trait.GIVES_INDICES):
            exact.update(node.outputs)
    return exact


class _Narrower:
    """Rebuilds the graph. Each old value has a new one for every type in which it is read."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.made: dict[Value, Value] = {}
        self.converted: dict[tuple[Value, DType], Value] = {}

    def reaches(self, node: Node[Op], dtype: DType) -> bool:
        return any(self.made[value].dtype == dtype for value in node.inputs if value in self.made)

    def define(self, node: Node[Op], op: Op, dtype: DType) -> None:
        new = self.graph.add(op, *(self._read(value, dtype) for value in node.inputs))
        for old, value in zip(node.outputs, new.outputs, strict=True):
            self.made[old], value.blob = value, old.blob

    def _read(self, value: Value, dtype: DType) -> Value:
        dtype = dtype if value.dtype.is_float else value.dtype
        if (value, dtype) not in self.converted:
            new = self._stored(value, dtype) if value.is_stored else self.made[value].cast(dtype)
            self.converted[value, dtype] = new
        return self.converted[value, dtype]

    def _stored(self, value: Value, dtype: DType) -> Value:
        op = value.node.op
        if dtype != value.dtype:
            array = narrowed(value, dtype)
            if isinstance(op, ops.Parameter):
                op = replace(op, trained=array)
            else:
                op = ops.Constant(array)
        with self.graph.at(*value.node.origins):
            return self.graph.add(op).output


def narrowed(value: Value, dtype: DType) -> Array:
    with np.errstate(over="ignore"):
        array = value.array.astype(dtype.numpy)
    if not np.isfinite(array).all() and np.isfinite(value.array).all():
        origin, largest = value.node.origin, np.abs(value.array).max()
        message = f"{origin} holds values up to {largest:.3g}, too large for {dtype}"
        raise error("overflow", message, origin.span, help="use float32 or bfloat16")
    return array
