"""A model as text, without its weights. Unlike the rest of the target, it imports `onnx`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper


def model_text(data: bytes) -> str:
    model = onnx.ModelProto.FromString(data)
    opsets = ", ".join(
        f"{entry.domain or 'ai.onnx'} {entry.version}" for entry in model.opset_import
    )
    notes = (f"metadata {entry.key}: {entry.value}" for entry in model.metadata_props)
    return "\n".join([f"ir_version {model.ir_version}, {opsets}", *notes, *_graph(model.graph), ""])


def _graph(graph: Any) -> Iterator[str]:
    for kind, values in (("input", graph.input), ("output", graph.output)):
        for value in values:
            tensor = value.type.tensor_type
            dims = [dim.dim_param or dim.dim_value or "?" for dim in tensor.shape.dim]
            yield f"{kind} {_name(value.name)}: {_type(tensor.elem_type, dims)}"
    for tensor in graph.initializer:
        yield f"initializer {_name(tensor.name)}: {_value(tensor)}"
    for node in graph.node:
        operands = [*map(_name, node.input)]
        operands += (f"{a.name}={_value(helper.get_attribute_value(a))}" for a in node.attribute)
        yield f"{', '.join(map(_name, node.output))} = {node.op_type}({', '.join(operands)})"


def _value(value: Any) -> str:
    match value:
        case list():
            return f"[{', '.join(map(_value, value))}]"
        case float():
            return f"{value:.6g}"
        case bytes():
            return json.dumps(value.decode(errors="backslashreplace"))
        case onnx.GraphProto():
            return f"{{ {'; '.join(_graph(value))} }}"
        case onnx.TensorProto():
            text = _type(value.data_type, list(value.dims))
            is_shape = value.data_type == onnx.TensorProto.INT64 and np.prod(value.dims) <= 16
            if is_shape and not value.external_data:
                text += f" = {onnx.numpy_helper.to_array(value).tolist()}"
            return text
    return str(value)


def _type(code: int, dims: list[Any]) -> str:
    return f"{onnx.TensorProto.DataType.Name(code).lower()}[{', '.join(map(str, dims))}]"


def _name(name: str) -> str:
    return json.dumps(name)[1:-1]
