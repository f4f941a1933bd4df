"""Puts fresh fills in place of trained values, to train all layers or some from scratch.

A parameter's role picks its fill. The role comes from how it is used, never from its name.
"""

from __future__ import annotations

import zlib
from dataclasses import replace
from fnmatch import fnmatchcase

from netc.ir import Graph, Node, Op, ops
from netc.ir.fillers import Filler
from netc.ir.ops import Role
from netc.passes.context import Context
from netc.support.diagnostics import NetcError, error, listing, suggest

FILLS = {
    Role.WEIGHT: Filler("xavier"),
    Role.BIAS: Filler(value=0.0),
    Role.SCALE: Filler(value=1.0),
    Role.SLOPE: Filler(value=0.25),
    Role.MEAN: Filler(value=0.0),
    Role.VARIANCE: Filler(value=1.0),
}


def run(graph: Graph, context: Context) -> bool:
    owners = {node: _layers(node) for node in graph.find(ops.Parameter)}
    chosen: dict[Node[Op], ops.Parameter] = {}
    for pattern in ("*" if context.edits.reinit is None else context.edits.reinit).split(","):
        matched = {
            node: node.op for node in owners if any(_matches(x, pattern) for x in owners[node])
        }
        if not matched:
            raise _no_match(pattern, [node.op.layer for node in owners])
        chosen.update(matched.items())
    for node, parameter in chosen.items():
        if parameter not in context.set_by_user:
            node.op = _fresh(parameter, context.seed)
    return True


def _layers(node: Node[ops.Parameter]) -> set[str]:
    """The layers that own or share a parameter."""
    return {node.op.layer, *(user.origin.layer for user in node.output.users)}


def is_chosen(layer: str, patterns: str | None) -> bool:
    """Whether `--reinit` with these patterns replaces the layer's values."""
    return patterns is not None and any(_matches(layer, each) for each in patterns.split(","))


def _matches(layer: str, pattern: str) -> bool:
    return layer == pattern or fnmatchcase(layer, pattern)


def _fresh(parameter: ops.Parameter, seed: int) -> ops.Parameter:
    role, own = parameter.role, parameter.filler
    # Such a filler is part of the design: bilinear upsampling, or SSD's scale of 20.
    is_set = not own.is_random and own != Filler()
    is_fixed = (is_set and not parameter.lr_mult) or role in (Role.MEAN, Role.VARIANCE)
    keeps_filler = is_set and (is_fixed or role in (Role.SCALE, Role.SLOPE))
    return replace(
        parameter,
        trained=None,
        fresh=True,
        filler=own if keeps_filler else FILLS[role],
        # A layer that was frozen for fine-tuning would stay at random values for ever.
        lr_mult=parameter.lr_mult or float(not is_fixed),
        seed=zlib.crc32(f"{seed}:{parameter.layer}:{parameter.index}".encode()),
    )


def _no_match(pattern: str, layers: list[str]) -> NetcError:
    last = [*dict.fromkeys(layers)][-4:]
    advice = suggest(pattern, layers) or (f"the last are {listing(last)}" if last else "")
    message = f"`--reinit {pattern}` matches no layer that has parameters"
    return error("bad-option", message, help=advice)
