"""Finds outputs that weights of zeros cut off from every input.

The colourisation net is saved so: its callers fill a table after loading it.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from netc.frontends.model import Model
from netc.ir import Node, Op, Value, ops
from netc.passes.edits.reinit import is_chosen
from netc.support.diagnostics import NetcError, error

_PRODUCTS = (ops.Convolution, ops.Linear, ops.Embed, ops.Scale, ops.BatchNorm, ops.Mul)
_FACTORS = (ops.Role.WEIGHT, ops.Role.SCALE)


def constant_outputs(model: Model, reinit: str | None) -> Iterator[NetcError]:
    """`reinit` are the patterns of the layers that are about to get other values."""
    live = set(model.graph.inputs.values())
    cut_by: dict[Value, Node[Op]] = {}
    for node in model.graph.operations:
        if live.isdisjoint(node.inputs):
            if culprits := [cut_by[x] for x in node.inputs if x in cut_by]:
                cut_by.update(dict.fromkeys(node.outputs, culprits[0]))
        elif _multiplies_by_zero(node, model) and not is_chosen(node.origin.layer, reinit):
            cut_by.update(dict.fromkeys(node.outputs, node))
        else:
            live.update(node.outputs)
    outputs = {cut_by[x]: name for name, x in reversed(model.graph.outputs.items()) if x in cut_by}
    for node, name in outputs.items():
        message = f"the output `{name}` cannot depend on the input"
        message += f", since the weights of {node.origin} are all zeros"
        flag = shlex.quote(f"{node.origin.layer}=FILE.npy")
        advice = f"if its callers set them after loading, pass `--set-blob {flag}`"
        advice += "; `--allow-missing-weights` accepts the zeros"
        yield error("constant-output", message, node.origin.span, help=advice)


def _multiplies_by_zero(node: Node[Op], model: Model) -> bool:
    return isinstance(node.op, _PRODUCTS) and any(_is_zero(x, model) for x in node.inputs)


def _is_zero(x: Value, model: Model) -> bool:
    op = x.node.op
    if not isinstance(op, ops.Parameter) or op.trained is None or op in model.set_by_user:
        return False
    # The first test spares nearly every weight from being paged in.
    return op.role in _FACTORS and not op.trained.flat[:64].any() and not op.trained.any()
