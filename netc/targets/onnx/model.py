"""The files of an ONNX model: one, or two where the weights are too much for protobuf."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from netc.formats.onnx.schema import DATA_TYPES, IR_VERSIONS, SCHEMA
from netc.formats.proto import Message, wire
from netc.ir import Array, DType, Graph, Tensor, ops
from netc.support.files import Chunk, Files
from netc.targets.onnx import qdq
from netc.targets.onnx.builder import Builder
from netc.targets.onnx.guards import guarded
from netc.targets.onnx.spellings import spells

MOST_BYTES = 2**31 - 2**20  # protobuf reads no message of 2 GiB, and a runtime adds to the graph
_PAGE = 4096  # external weights start on one, so that a runtime can map them


def model_files(graph: Graph, opset: int, metadata: Mapping[str, str], path: Path) -> Files:
    onnx = _translate(graph, opset)
    tensors = {name: _tensor(name, array) for name, array in onnx.initializers.items()}
    body = SCHEMA["Graph"](
        name=graph.name or "net",
        node=onnx.nodes,
        initializer=list(tensors.values()),
        input=[_typed(name, x.type) for name, x in graph.inputs.items()],
        output=[_typed(name, y.type) for name, y in graph.outputs.items()],
        value_info=[_typed(name, type) for name, type in onnx.stated.items()],
    )
    model = SCHEMA["Model"](
        ir_version=IR_VERSIONS[opset],
        producer_name="netc",
        opset_import=[{"domain": "", "version": opset}],
        graph=body,
        metadata_props=_entries(metadata),
    )
    chunks = wire.write(model)
    if sum(map(len, chunks)) <= MOST_BYTES:
        return {path: chunks}
    beside = path.with_name(f"{path.name}.data")
    data = list(_move_out(tensors, beside.name))
    return {path: wire.write(model), beside: data}


def _translate(graph: Graph, opset: int) -> Builder:
    onnx = Builder(graph, opset)
    for node in graph.nodes:
        if isinstance(node.op, ops.Stored):
            continue
        onnx.begin(node)
        if isinstance(node.op, ops.Input):
            onnx.finish(node, [guarded(onnx, node.output)])
        elif isinstance(node.op, ops.Output):
            onnx.export(node.op.name, *node.inputs)
            onnx.finish(node, ())
        else:
            results = qdq.write(onnx, node) or spells.write(onnx, node)
            onnx.finish(node, [results] if isinstance(results, str) else results)
    return onnx


def _tensor(name: str, array: Array) -> Message:
    data_type = DATA_TYPES[DType.of(array)]
    return SCHEMA["Tensor"](name=name, dims=array.shape, data_type=data_type, raw_data=array)


def _typed(name: str, type: Tensor) -> Message:
    dims = [
        {"dim_value": dim} if isinstance(dim, int) else {"dim_param": str(dim)}
        for dim in type.shape
    ]
    tensor = {"elem_type": DATA_TYPES[type.dtype], "shape": {"dim": dims}}
    return SCHEMA["ValueInfo"](name=name, type={"tensor_type": tensor})


def _entries(values: Mapping[str, object]) -> list[dict[str, str]]:
    return [{"key": key, "value": str(value)} for key, value in values.items()]


def _move_out(tensors: Mapping[str, Message], location: str) -> Iterator[Chunk]:
    """Turns each large tensor into a reference, and gives the contents of the file it names."""
    offset = 0
    for tensor in tensors.values():
        array: Array = tensor.raw_data
        if array.nbytes < _PAGE:  # shape inference reads the small ones, and only from the model
            continue
        where = {"location": location, "offset": offset, "length": array.nbytes}
        tensor["external_data"] = _entries(where)
        tensor["data_location"], tensor["raw_data"] = "EXTERNAL", None
        gap = -array.nbytes % _PAGE
        yield from (np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, bytes(gap))
        offset += array.nbytes + gap
