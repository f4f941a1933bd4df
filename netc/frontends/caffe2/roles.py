"""Tells what each filled tensor is from how it is used, never from its name."""

from __future__ import annotations

import zlib
from dataclasses import replace

from netc.ir import Graph, Node, Op, Value, ops
from netc.ir.ops import Role
from netc.ir.types import pinned_shape

_WEIGHTED = (None, Role.WEIGHT, Role.BIAS)
# By operand. The position among those that have a role is the blob index that Caffe would use.
_ROLES: dict[type[Op], tuple[Role | None, ...]] = {
    ops.Conv: _WEIGHTED,
    ops.Deconv: _WEIGHTED,
    ops.Linear: _WEIGHTED,
    ops.BatchNorm: (None, Role.MEAN, Role.VARIANCE, Role.SCALE, Role.BIAS),
    ops.PReLU: (None, Role.SLOPE),
    ops.Scale: (None, Role.SCALE, Role.BIAS),
    ops.Bias: (None, Role.BIAS),
    ops.MatMul: (Role.WEIGHT, Role.WEIGHT),
    ops.Take: (Role.WEIGHT,),
    ops.Add: (Role.BIAS, Role.BIAS),
    ops.Sub: (Role.BIAS, Role.BIAS),
    ops.Mul: (Role.SCALE, Role.SCALE),
    ops.Div: (None, Role.SCALE),
}
_ARITHMETIC = (ops.Scale, ops.Bias, ops.Elementwise)
_VIEWS = (ops.Reshape, ops.Transpose, ops.Identity)


def assign_roles(graph: Graph, seed: int) -> None:
    """Gives each parameter to the layer that uses it. One that no layer learns is a constant."""
    _absorb_reshapes(graph)
    indices: dict[str, int] = {}
    position = {node: i for i, node in enumerate(graph.nodes)}
    uses = [(node, _use(node.output)) for node in graph.find(ops.Parameter)]
    uses.sort(key=lambda pair: (position[pair[1][0]], pair[1][1]) if pair[1] else (0, 0))
    for node, use in uses:
        stored: Node[Op] = node
        parameter = replace(node.op, seed=zlib.crc32(f"{seed}:{node.output.name}".encode()))
        if use is None:
            stored.op = ops.Constant(parameter.array)
            continue
        user, _, role = use
        layer = user.origin.layer
        # Operators without a name that work in place share one, so the count runs on.
        index = indices[layer] = indices.get(layer, -1) + 1
        rate = 0.0 if role in (Role.MEAN, Role.VARIANCE) else 1.0
        stored.op = replace(parameter, layer=layer, index=index, role=role, lr_mult=rate)


def _use(value: Value) -> tuple[Node[Op], int, Role] | None:
    """Returns the first node that learns this value, which operand it is, and its role."""
    pending = [value]
    for view in pending:
        for user in view.users:
            if isinstance(user.op, _VIEWS):
                pending.append(user.output)
            elif view.type.size != 1 or not isinstance(user.op, _ARITHMETIC):
                roles = zip(user.inputs, _ROLES.get(type(user.op), ()), strict=False)
                for operand, (given, role) in enumerate(roles):
                    if given is view and role:
                        return user, operand, role
    return None


def _absorb_reshapes(graph: Graph) -> None:
    """A tensor that is only ever reshaped is stored in that shape, so that layers can own it."""
    absorbed = set()
    for node in graph.find(ops.Reshape):
        (source,), result = node.inputs, node.output
        parameter = source.produced_by(ops.Parameter)
        if parameter is None or not source.is_private_to(node) or node.op.symbols:
            continue
        shape, trained = pinned_shape(result.shape, "a shape"), parameter.op.trained
        view = None if trained is None else trained.reshape(shape)
        parameter.op, source.type = replace(parameter.op, shape=shape, trained=view), result.type
        node.set_inputs(())
        for user in list(result.users):
            user.set_inputs(source if value is result else value for value in user.inputs)
        absorbed.add(node)
    graph.nodes = [node for node in graph.nodes if node not in absorbed]
