"""The target `t7ios`: what it spells, writes and runs."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from netc.formats.t7ios.activations import ACTIVATIONS
from netc.formats.t7ios.records import Module, Record, Window, write_records
from netc.formats.t7ios.shapes import recover_input, reshaped
from netc.ir import Dim, Graph, Node, Op, ShapeError, Value, ops
from netc.ir.ops.windows import is_even
from netc.ir.types import agree, describe
from netc.support.diagnostics import Diagnostic, NetcError, error
from netc.support.files import Files
from netc.targets.t7ios import T7iosSettings
from netc.targets.target import Target
from netc.targets.views import array_of, is_known

_HAS = "the format has Linear, convolution, pooling, Reshape and six activations"


class _UnfitError(Exception):
    """Why the format cannot hold a node."""


class T7ios(Target[T7iosSettings]):
    def spells(self, node: Node[Op]) -> bool:
        """No op is taken apart, since the parts of those that it lacks never form a chain."""
        return not isinstance(node.op, ops.Identity)

    def listing(self, graph: Graph) -> str:
        """The records are the nodes, one for one."""
        return str(graph)

    def emit(self, graph: Graph, path: Path) -> Files:
        chain = _chain(graph)
        records, faults = [], list[Diagnostic]()
        for node in chain:
            try:
                records.append(_record(node))
            except _UnfitError as reason:
                faults += _refusal(node, str(reason)).diagnostics
        if faults:
            raise NetcError(*dict.fromkeys(faults))
        _check_reshapes(chain, records)
        item = chain[0].inputs[0].shape[1:]
        if not agree(recovered := recover_input(records).item, item):
            message = f"the file cannot store that its input is {describe(item)}"
            self.report.note(
                "shape-not-stored", f"{message}; netc would read {describe(recovered)}"
            )
        return {path: write_records(records)}


def _chain(graph: Graph) -> list[Node[Op]]:
    if len(graph.outputs) != 1:
        message = f"a `.t7ios` model has one output, and this net has {len(graph.outputs)}"
        raise error("unsupported", message, help="choose one with `--outputs`")
    (value,), chain = graph.outputs.values(), []
    while not value.produced_by(ops.Input):
        if not (node := value.node).inputs or not all(map(is_known, node.inputs[1:])):
            raise _refusal(node, "the format holds one chain of layers, without branches")
        chain.append(node)
        value = node.inputs[0]
    if not chain:
        raise error("unsupported", "a `.t7ios` model needs a layer that computes something")
    return chain[::-1]


def _record(node: Node[Op]) -> Record:
    op, x, y = node.op, node.inputs[0], node.outputs[0]
    if x.rank < 2 or x.shape[:1] != y.shape[:1]:
        raise _UnfitError("the first axis has to be the batch")
    if module := next((module for module, known in ACTIVATIONS.items() if known == op), None):
        return Record(module, (_width(x.shape[-1]), _width(y.shape[-1])))
    if isinstance(op, ops.Reshape):
        return Record(Module.Reshape, (_width(x.shape[-1]), _width(y.shape[-1])))
    if isinstance(op, ops.Linear) and x.rank == 2:
        return _weighted(Module.Linear, node)
    if isinstance(op, ops.Conv) and x.rank == 4:
        if op.groups > 1 or op.dilation != (1, 1):
            raise _UnfitError("a convolution has no groups or dilation there")
        kernel = array_of(node.inputs[1]).shape[2:]
        return _weighted(
            Module.SpatialConvolution, node, *Window(kernel, op.stride, _pad(op)).structure
        )
    if isinstance(op, ops.GlobalMaxPool | ops.GlobalAvgPool):
        pool = ops.MaxPool if isinstance(op, ops.GlobalMaxPool) else ops.AvgPool
        op = pool(tuple(map(_width, x.shape[2:])), (1, 1), ((0, 0), (0, 0)))
    if isinstance(op, ops.MaxPool | ops.AvgPool) and x.rank == 4:
        return _pooling(op, x)
    raise _UnfitError(_advice(op))


def _advice(op: Op) -> str:
    if isinstance(op, ops.Softmax):
        return "it has only LogSoftMax; stop before this layer with `--outputs`"
    if isinstance(op, ops.BatchNorm | ops.Scale | ops.Bias | ops.Power):
        return "`-O2` folds such a layer where a convolution or an inner product is beside it"
    return _HAS


def _weighted(module: Module, node: Node[Op], *window: int) -> Record:
    """Both of torch2ios's readers expect a bias, so a layer without one gets zeros."""
    weight, *bias = map(array_of, node.inputs[1:])
    outputs, inputs = weight.shape[:2]
    return Record(module, (inputs, outputs, *window), (weight, *(bias or [np.zeros(outputs)])))


def _pooling(op: ops.MaxPool | ops.AvgPool, x: Value) -> Record:
    if op.infer(x.type) != replace(op, ceil=False).infer(x.type):
        raise _UnfitError("its pooling rounds the size down, and here Caffe rounds it up")
    if any(2 * cells > size for cells, size in zip(_pad(op), op.kernel, strict=True)):
        raise _UnfitError("Torch7 pads by at most half the kernel")
    if op.skips_pads:
        raise _UnfitError("its average counts the padding, and this one does not")
    module = (
        Module.SpatialMaxPooling if isinstance(op, ops.MaxPool) else Module.SpatialAveragePooling
    )
    return Record(module, Window(op.kernel, op.stride, _pad(op)).structure)


def _pad(op: ops.Conv | ops.Pool) -> tuple[int, ...]:
    if not is_even(op.pads):
        raise _UnfitError("it pads both ends alike")
    return tuple(before for before, _ in op.pads)


def _width(extent: Dim) -> int:
    if not isinstance(extent, int):
        raise _UnfitError("it records sizes, so give them as numbers in `--input-shape`")
    return extent


def _check_reshapes(chain: list[Node[Op]], records: list[Record]) -> None:
    """A Reshape stores only its width, so a reader must be able to infer the rest."""
    for i, node in enumerate(chain):
        if isinstance(node.op, ops.Reshape):
            try:
                inferred = reshaped(node.inputs[0].shape[1:], records[i], records[i + 1 :])
            except ShapeError:
                inferred = None
            if inferred != node.output.shape[1:]:
                raise _refusal(node, "it can reshape only to a vector, or ahead of a convolution")


def _refusal(node: Node[Op], reason: str) -> NetcError:
    message = f"the target `t7ios` cannot express {node.origin}"
    return error("unsupported", message, node.origin.span, help=reason)


TARGET = T7ios
