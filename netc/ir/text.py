"""The text form: deterministic, one node a line, named after the source so that diffs stay local.

It holds no computed floats, which differ between machines: a tensor shows as its type alone.
"""

from __future__ import annotations

import json
import re
from dataclasses import fields
from itertools import groupby

import numpy as np

from netc.ir.graph import Graph, Node, Value
from netc.ir.op import Op
from netc.ir.ops.leaves import Constant, Parameter
from netc.support.names import Namer

_PLAIN = re.compile(r"[\w/.:#'-]+", re.ASCII)


def format_graph(graph: Graph) -> str:
    names = value_names(graph)
    lines = [f"graph {_attribute(graph.name)} {{"]
    for group, nodes in groupby(graph.nodes, key=lambda node: node.group):
        body = [_format_node(node, names) for node in nodes]
        if group:
            body = [f"group {group} {{", *(f"  {line}" for line in body), "}"]
        lines += (f"  {line}" for line in body)
    return "\n".join([*lines, "}", ""])


def value_names(graph: Graph) -> dict[Value, str]:
    """Names each value for the text form.

    `conv1` and `conv1'2` are versions of a blob, `conv1:0` a parameter, `conv1#` a temporary.
    """
    namer = Namer(separator="")
    return {value: namer(_wanted_name(value)) for node in graph.nodes for value in node.outputs}


def _wanted_name(value: Value) -> str:
    if value.blob:
        return f"{value.name}'{value.blob.version}" if value.blob.version else value.name
    if parameter := value.produced_by(Parameter):
        return f"{parameter.op.layer}:{parameter.op.index}"
    return f"{value.name}#"


def _format_node(node: Node[Op], names: dict[Value, str]) -> str:
    def reference(value: Value) -> str:
        return f"%{_quote(names[value])}"

    def definition(value: Value) -> str:
        buffer = "" if value.buffer is None else f" in {_quote(value.buffer)}"
        return f"{reference(value)}: {value.type}{buffer}"

    line = f"{node.op.kind}({', '.join([*map(reference, node.inputs), *_attributes(node.op)])})"
    if node.outputs:
        line = f"{', '.join(map(definition, node.outputs))} = {line}"
    if node.engine:
        line += f" on {node.engine}"
    if node.device:
        line += f" at {node.device}"
    if node.inputs and node.outputs:
        line += f"  # {', '.join(_quote(origin.layer) for origin in node.origins)}"
    return line


def _attributes(op: Op) -> list[str]:
    if isinstance(op, Constant):
        return [f"{op.array.item():.6g}"] if op.array.ndim == 0 else []
    shown = [(field, getattr(op, field.name)) for field in fields(op) if field.repr]
    return [f"{f.name}={_attribute(value)}" for f, value in shown if value != f.default]


def _attribute(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_attribute, value))}]"
    if isinstance(value, float):
        return str(np.float32(value))
    return json.dumps(value) if type(value) is str else str(value)


def _quote(name: str) -> str:
    return name if _PLAIN.fullmatch(name) else json.dumps(name)
