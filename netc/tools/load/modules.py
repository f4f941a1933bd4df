"""Builds in memory the modules that the `torch` target would write."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import TypeAlias

import torch
from torch import nn

from netc.frontends.model import SourceLayer
from netc.ir import Graph, Node, Op, Value, ops
from netc.ir.requirements import requirements_of
from netc.ir.types import plain_shape
from netc.support.names import Namer
from netc.targets.python import runtime, source
from netc.targets.python.execution import to_tensor
from netc.targets.torch import program
from netc.targets.torch.modules import Slot
from netc.tools.load.layers import InnerProduct, SizeCheck

# Each tensor that has been made, so that layers which share a blob share a parameter.
_Tensors: TypeAlias = dict[Hashable, torch.Tensor]


def whole(graph: Graph) -> nn.Module:
    """One module for a net that branches. Each layer is a member of it, so that hooks reach it."""
    definition = program.define(graph, stateless=True)
    network = _instantiate(definition, {})
    for node, (member, _) in definition.members.calls.items():
        _set_name(network.get_submodule(member), node.origin.layer)
    return _checked(network, graph, "the network")


def sequential(layers: Sequence[SourceLayer], graph: Graph) -> nn.Sequential:
    """Output i of `graph` is that of layer i, on an input of its own."""
    keys, members = Namer(dir(nn.Sequential())), OrderedDict[str, nn.Module]()
    order = {node: position for position, node in enumerate(graph.nodes)}
    tensors: _Tensors = {}
    for layer, x, y in zip(layers, graph.inputs.values(), graph.outputs.values(), strict=True):
        name = layer.origin.layer
        module = _layer_module(_cut(layer, x, y, order), name, tensors)
        _set_name(module, name)
        members[keys(name.replace(".", "_") or "unnamed")] = module
    return nn.Sequential(members)


def _cut(layer: SourceLayer, x: Value, y: Value, order: dict[Node[Op], int]) -> Graph:
    """What computes `y` from `x`, as a graph that is named after the layer's type."""
    nodes, pending = {x.node, y.node}, [y.node]
    while pending:
        found = {value.node for value in pending.pop().inputs} - nodes
        nodes |= found
        pending += found
    part, twins = Graph(layer.origin.type), dict[Value, Value]()
    for node in sorted(nodes, key=order.__getitem__):
        with part.at(*node.origins):
            new = part.add(node.op, *(twins[value] for value in node.inputs))
        for old, twin in zip(node.outputs, new.outputs, strict=True):
            twins[old], twin.blob = twin, old.blob
    part.add_output("y", twins[y])
    part.requirements = requirements_of(part)
    return part


def _layer_module(graph: Graph, name: str, tensors: _Tensors) -> nn.Module:
    definition = program.define(graph, stateless=True)
    module, calls = _instantiate(definition, tensors), definition.members.calls
    if graph.operations and (last := graph.operations[-1]) in calls:
        before, member = graph.operations[:-1], module.get_submodule(calls[last][0])
        if isinstance(member, nn.Linear) and all(isinstance(n.op, ops.Reshape) for n in before):
            return InnerProduct(member, last.output.rank - 1, name)
        module = module if before else member
    # Channels alone need no check: wherever they matter, PyTorch makes it.
    sizes = (dim for x in graph.inputs.values() for axis, dim in enumerate(x.shape) if axis != 1)
    is_pinned = any(isinstance(dim, int) for dim in sizes)
    return _checked(module, graph, f"layer `{name}`") if is_pinned else module


def _checked(module: nn.Module, graph: Graph, subject: str) -> nn.Module:
    shapes = tuple(plain_shape(value.shape) for value in graph.inputs.values())
    module.register_forward_pre_hook(SizeCheck(subject, shapes))
    return module


def _set_name(module: nn.Module, name: str) -> None:
    """loadcaffe's `.name`, which is the layer's own even where that is no valid key."""
    vars(module)["name"] = name


def _instantiate(definition: program.Definition, tensors: _Tensors) -> nn.Module:
    generated = source.execute(f"from {runtime.__name__} import *\n\n\n{definition.text}\n")
    with torch.device("meta"):  # so that nothing is initialised only to be replaced
        module: nn.Module = getattr(generated, definition.name)()
    members = definition.members
    ties = {path: members.slots[home] for path, home in members.tied.items()}
    for path, slot in (members.slots | ties).items():
        holder, _, leaf = path.rpartition(".")
        owner = module.get_submodule(holder)
        setattr(owner, leaf, _tensor(slot, getattr(owner, leaf).requires_grad, tensors))
    return module


def _tensor(slot: Slot, learns: bool, tensors: _Tensors) -> torch.Tensor:
    key = (slot.arrange, slot.is_buffer, *(value.node.op for value in slot.values))
    if key not in tensors:
        tensor = to_tensor(slot.array)
        tensors[key] = tensor if slot.is_buffer else nn.Parameter(tensor, learns)
    return tensors[key]
