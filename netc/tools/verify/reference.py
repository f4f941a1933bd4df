"""The run of the unoptimised IR on one sample, which every build is compared with."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from functools import cached_property

import numpy as np

from netc.ir import Array, Blob, Graph, Node, Op, Value, interpreter, ops
from netc.ir.types import agree
from netc.support.diagnostics import NetcError, Report, error
from netc.tools.verify.tasks import tasks_of
from netc.tools.verify.tasks.regions import regions_of

_DECIDING: tuple[type[Op], ...] = (
    *(ops.ArgMax, ops.MaxPoolMask, ops.Threshold, ops.Filter, ops.Accuracy, ops.DetectionOutput),
    *(ops.Proposal, ops.RoiMaxPool, ops.PSRoiPool, ops.Comparison, ops.Floor, ops.TopK),
    *(ops.YoloOutput, ops.BoxOutput, ops.BoxGroupOutput, ops.ScaleRoute, ops.GreedyDecode),
    *(ops.RoiCorners, ops.Warp),  # they jump to 0 at the edge of the map
)


def decides(node: Node[Op]) -> bool:
    """Whether the node makes a choice, which an operand's last digit can change."""
    return isinstance(node.op, _DECIDING)


def blobs_of(graph: Graph) -> dict[Blob, Value]:
    return {value.blob: value for node in graph.nodes for value in node.outputs if value.blob}


def last_versions(graph: Graph) -> dict[str, Value]:
    """The blobs as Caffe has them after a forward pass."""
    by_version = sorted(blobs_of(graph).items(), key=lambda item: item[0].version)
    return {blob.name: value for blob, value in by_version}


def nodes_behind(value: Value, seen: Container[Value]) -> set[Node[Op]]:
    """The nodes that compute `value` from the nearest values in `seen`."""
    pending, nodes = [value.node], {value.node}
    while pending:
        node = pending.pop()
        operands = () if isinstance(node.op, ops.PriorBox) else node.inputs  # it reads only shapes
        fresh = {x.node for x in operands if x not in seen and x.node.inputs} - nodes
        nodes |= fresh
        pending += fresh
    return nodes


def substitutes(found: Mapping[Value, Array]) -> dict[Value, Array]:
    """Those of a build's blobs that the source can go on from, in the source's types."""
    fitting = (value for value in found if agree(found[value].shape, value.shape))
    return {value: found[value].astype(value.dtype.numpy, copy=False) for value in fitting}


class Reference:
    """`arrays` has the blobs, the outputs, and what the outputs' choices are made from."""

    def __init__(self, graph: Graph, inputs: Mapping[str, Array], report: Report) -> None:
        self.graph, self.inputs = graph, inputs
        self.blobs, self.tasks = blobs_of(graph), [*tasks_of(graph), *regions_of(graph)]
        wanted = {*graph.outputs.values(), *(x for task in self.tasks for x in task.evidence)}
        total = sum(len(node.outputs) for node in graph.nodes)
        self.arrays: dict[Value, Array] = {}
        for done, (value, array) in enumerate(interpreter.trace(graph, inputs)):
            report.progress("running the unoptimised IR", done, total)
            if value.blob or value in wanted:
                self.arrays[value] = array

    @property
    def outputs(self) -> dict[str, Array]:
        return {name: self.arrays[value] for name, value in self.graph.outputs.items()}

    @cached_property
    def after_choice(self) -> set[Value]:
        """The values that depend on a node that `decides`."""
        values: set[Value] = set()
        for node in self.graph.nodes:
            if decides(node) or not values.isdisjoint(node.inputs):
                values.update(node.outputs)
        return values

    def check_has_numbers(self, advice: str = "") -> None:
        """Fails if a blob is all NaN: any build agrees with that, and a ReLU can hide it."""
        arrays, outputs = self.arrays, set(self.graph.outputs.values())
        for value, array in arrays.items():
            is_void = ~np.isfinite(array) if value in outputs else np.isnan(array)
            if array.size and is_void.all():
                origin = next(x for x in arrays if not np.isfinite(arrays[x]).all()).node.origin
                message = (
                    f"the source has no finite number in `{value.name}`, so nothing is checked: "
                    f"{origin} is the first to give NaN or infinity"
                )
                raise error("not-finite", message, origin.span, help=advice)

    def replay(self, found: Mapping[Value, Array]) -> dict[Value, Array]:
        """What each layer gives when the blobs in `found` take the place of the source's own."""
        arrays, given = {}, substitutes(found)

        def substitute(value: Value, array: Array) -> Array:
            if value in self.arrays:
                arrays[value] = array
            return given.get(value, array)

        self.rerun(substitute)
        return arrays

    def rerun(self, alter: Callable[[Value, Array], Array]) -> None:
        """Runs the graph for as long as it can, going on from what `alter` makes of each value."""
        with suppress(NetcError), np.errstate(all="ignore"):
            for _ in interpreter.trace(self.graph, self.inputs, alter):
                pass
