"""Assembles the generated file."""

from __future__ import annotations

import re
from typing import NamedTuple

from netc.ir import Graph
from netc.targets.python import helpers, weights
from netc.targets.python.source import INDENT, Identifiers, indented, literal, wrapped
from netc.targets.torch import forward
from netc.targets.torch.members import Members

_HEADER = '''\
"""{name}, converted to PyTorch by netc.

`load()` gives it with its weights, which are in the .safetensors file beside this one.
"""

from pathlib import Path

{imports}

{constants}'''

_LOAD = '''\
def load(device: str | torch.device = "cpu") -> {name}:
    """The network with its weights, in eval mode."""
    model = {name}()
    load_model(model, Path(__file__).with_suffix(".safetensors"))
    return model.to(device).eval()'''


class Definition(NamedTuple):
    """A subclass of `nn.Module` that computes a graph."""

    name: str
    text: str
    members: Members


def define(graph: Graph, *, stateless: bool = False) -> Definition:
    members = Members(graph, stateless=stateless)
    methods = forward.methods(graph, members)  # first, since it adds the tensors that it reads
    if any(not slot.is_buffer for slot in members.slots.values()):
        methods.append(_parameter_groups(members))
    if members.statements:
        body = indented(["super().__init__()", *members.statements], 2)
        lines = (part for line in body for part in wrapped(line))
        methods.insert(0, [f"{INDENT}def __init__(self) -> None:", *lines])
    name = _class_name(graph.name)
    text = f"class {name}(nn.Module):\n" + "\n\n".join(map("\n".join, methods))
    return Definition(name, text, members)


def _parameter_groups(members: Members) -> list[str]:
    entries = [f"{literal(path)}: {literal(pair)}," for path, pair in members.multipliers.items()]
    table = ["multipliers = {", *indented(entries), "}"] if entries else []
    given = "multipliers" if entries else "{}"
    body = [
        '"""For an optimizer, with the `lr_mult` and `decay_mult` of each parameter."""',
        *table,
        f"return {members.uses.call('group_parameters', 'self', given, 'lr', 'weight_decay')}",
    ]
    head = "def parameter_groups(self, lr: float, weight_decay: float = 0.0) -> list[dict]:"
    return [INDENT + head, *indented(body, 2)]


def file_text(graph: Graph, definition: Definition) -> str:
    uses = definition.members.uses
    code = [*uses.helpers(), definition.text]
    imports = ["import torch"]
    if "F" in uses:
        imports.append("import torch.nn.functional as F")
    imports += ["from safetensors.torch import load_model", "from torch import nn"]
    constants = [
        *wrapped(f"INPUTS = {literal(tuple(graph.inputs))}"),
        *wrapped(f"OUTPUTS = {literal(tuple(graph.outputs))}"),
    ]
    name = definition.name
    header = _HEADER.format(name=name, imports="\n".join(imports), constants="\n".join(constants))
    return "\n\n\n".join([weights.notice(graph) + header, *code, _LOAD.format(name=name)]) + "\n"


def _class_name(name: str) -> str:
    words = re.findall(r"[A-Za-z\d]+", name)
    joined = "".join(word[0].upper() + word[1:] for word in words)[:40]
    taken = (*helpers.reserved(), "Path", "INPUTS", "OUTPUTS")
    return Identifiers(taken)(joined if joined[:1].isalpha() else f"Net{joined}")
