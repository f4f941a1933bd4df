"""What a golden set keeps as text. None of it depends on the CPU or on a library's version."""

from __future__ import annotations

import difflib
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from netc.driver.compiler import Compiled
from netc.ir import Graph, ops
from netc.ir.types import describe
from netc.support.diagnostics import printable

_DIFF_LINES = 24


def parameters_text(graph: Graph) -> str:
    """A line for each parameter. The hash shows a change that is too small to reach an output."""
    lines = []
    for node in graph.find(ops.Parameter):
        op, values = node.op, "untrained"
        if op.trained is not None:
            values = hashlib.sha256(np.ascontiguousarray(op.trained, "<f4").data).hexdigest()[:16]
        lines.append(f"{json.dumps(op.layer)} {op.index} {op.role} {describe(op.shape)} {values}\n")
    return "".join(lines)


def generated_text(compiled: Compiled) -> str:
    """The source that the target writes, or a listing of its binary, without the weights."""
    name, target = compiled.context.options.target, compiled.context.target
    if hasattr(target, "listing"):
        return str(target.listing(compiled.graph))
    if name == "t7ios":  # its records are the nodes, one for one
        return compiled.ir
    path = Path(f"model{target.suffix}")
    data = b"".join(compiled.emit(path)[path])
    return _onnx_text(data) if name == "onnx" else data.decode(errors="backslashreplace")


def first_change(old: str, new: str) -> int:
    """The index of the first line of `new` that `old` does not have in that place."""
    pairs = zip(old.split("\n"), new.split("\n"), strict=False)
    return next((i for i, (a, b) in enumerate(pairs) if a != b), old.count("\n"))


def diff(old: str, new: str, path: Path) -> str:
    """The start of a unified diff. One change of shape runs on through every later layer."""
    # Matching is quadratic, so it gets only the part that can be shown.
    start = max(first_change(old, new) - 2, 0)
    a, b = (text.split("\n") for text in (old, new))
    a, b = ([""] * start + lines[start : start + 2000] for lines in (a, b))
    lines = list(difflib.unified_diff(a, b, str(path), "now", n=2, lineterm=""))
    shown: list[str] = []
    for i, line in enumerate(lines):
        # A long run of removals must not push all of the additions out of sight.
        run = [earlier[0] for earlier in lines[max(i - 4, 2) : i]]
        if line[0] not in "+-" or run != [line[0]] * 4:
            shown.append(line)
        elif shown[-1] != "...":
            shown.append("...")
    if len(shown) > _DIFF_LINES:
        shown[_DIFF_LINES:] = ["..."]
    return "\n".join(map(printable, shown))


def _onnx_text(data: bytes) -> str:
    import onnx

    model = onnx.ModelProto.FromString(data)
    opsets = ", ".join(
        f"{entry.domain or 'ai.onnx'} {entry.version}" for entry in model.opset_import
    )
    return "\n".join([f"ir_version {model.ir_version}, {opsets}", *_onnx_graph(model.graph), ""])


def _onnx_graph(graph: Any) -> Iterator[str]:
    from onnx import helper

    for kind, values in (("input", graph.input), ("output", graph.output)):
        for value in values:
            tensor = value.type.tensor_type
            dims = [dim.dim_param or dim.dim_value or "?" for dim in tensor.shape.dim]
            yield f"{kind} {_name(value.name)}: {_onnx_type(tensor.elem_type, dims)}"
    for tensor in graph.initializer:
        yield f"initializer {_name(tensor.name)}: {_onnx_value(tensor)}"
    for node in graph.node:
        operands = [*map(_name, node.input)]
        operands += (
            f"{a.name}={_onnx_value(helper.get_attribute_value(a))}" for a in node.attribute
        )
        yield f"{', '.join(map(_name, node.output))} = {node.op_type}({', '.join(operands)})"


def _onnx_value(value: Any) -> str:
    import onnx

    match value:
        case list():
            return f"[{', '.join(map(_onnx_value, value))}]"
        case float():
            return f"{value:.6g}"
        case bytes():
            return json.dumps(value.decode(errors="backslashreplace"))
        case onnx.GraphProto():
            return f"{{ {'; '.join(_onnx_graph(value))} }}"
        case onnx.TensorProto():
            text = _onnx_type(value.data_type, list(value.dims))
            is_shape = value.data_type == onnx.TensorProto.INT64 and np.prod(value.dims) <= 16
            if is_shape and not value.external_data:
                text += f" = {onnx.numpy_helper.to_array(value).tolist()}"
            return text
    return str(value)


def _onnx_type(code: int, dims: list[Any]) -> str:
    import onnx

    return f"{onnx.TensorProto.DataType.Name(code).lower()}[{', '.join(map(str, dims))}]"


def _name(name: str) -> str:
    return json.dumps(name)[1:-1]
