"""Which passes run, in what order."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from netc.ir import Graph, Origin
from netc.ir.verifier import InvalidGraphError, verify
from netc.passes.context import Context
from netc.support.diagnostics import error, suggest

# The passes of each stage. A stage is a folder, and a pass is the module of its name there.
STAGES = {
    "edits": ("reinit", "preprocess", "detections"),
    "simplify": (
        *("dead-code", "no-ops", "merge-batch-norm", "freeze"),
        *("fold-constants", "fold-affine", "fold-input"),
    ),
    "tune": (
        *("band-lrn", "hoist-strides", "pool-first", "pool-to-mean"),
        *("merge-siblings", "pad-channels"),
    ),
    "quantize": ("quantize", "fold-scales"),
    "legalize": (
        "order-outputs",
        "narrow-floats",
        "narrow-weights",
        "expand",
        "rename-in-place",
        "assign-engines",
    ),
    "schedule": (
        *("fit-kernels", "group-kernels", "fuse-pointwise", "fuse-lrn", "fuse-epilogues"),
        *("fuse-prologues", "fuse-separable", "fuse-subsamples", "share-buffers"),
    ),
}
_FOLDERS = {name: stage for stage, names in STAGES.items() for name in names}

_O1 = ("dead-code", "no-ops", "merge-batch-norm", "fold-constants")
_O2 = (*_O1, "freeze", "fold-constants", "fold-affine", "fold-input", "no-ops")
LEVELS = (("dead-code",), _O1, _O2)


class PassRun(NamedTuple):
    """What one run of a pass did."""

    name: str
    changed: bool
    seconds: float
    declined: list[tuple[Origin, str]]


def edits(context: Context) -> tuple[str, ...]:
    """The passes that change what the model computes, because the user asked them to."""
    asked = {
        "reinit": context.edits.reinit is not None,
        "preprocess": context.edits.preprocesses,
        "detections": context.edits.detections is not None,
    }
    named = context.build.passes or ()
    return tuple(name for name in STAGES["edits"] if asked[name] or name in named)


def plan(context: Context) -> tuple[str, ...]:
    """The passes that keep the numbers: those that were chosen, then what the target needs."""
    build, target = context.build, context.target
    if build.passes is None:
        level = 2 if target.dtype == "int8" else build.opt  # only folded weights can be rounded
        chosen = (*LEVELS[level], *(target.tuning if level == 2 else ()))
    else:
        chosen = tuple(name for name in build.passes if name not in STAGES["edits"])
    reorders = target.settings.leads_with_last_layer and not context.has_output_order
    ordering = ("order-outputs",) if reorders else ()  # while each layer still has its own nodes
    return (*ordering, *chosen, *target.narrowing, "expand", "dead-code", *target.finishing)


def steps(names: Iterable[str], graph: Graph, context: Context) -> Iterator[PassRun]:
    """Runs the passes on `graph`, pausing after each."""
    for name, module in [(name, find(name)) for name in names]:
        context.declined = []
        start = time.perf_counter()
        try:
            if changed := module.run(graph, context):
                verify(graph)
        except InvalidGraphError as fault:
            raise InvalidGraphError(f"pass `{name}`: {fault}") from fault
        yield PassRun(name, changed, time.perf_counter() - start, context.declined)


def find(name: str) -> ModuleType:
    if name not in _FOLDERS:
        advice = suggest(name, _FOLDERS) or "`--list-passes` shows them"
        raise error("bad-option", f"there is no pass `{name}`", help=advice)
    return import_module(f"netc.passes.{_FOLDERS[name]}.{name.replace('-', '_')}")


def catalogue() -> dict[str, str]:
    """Every pass, with its line of description."""
    return {name: (find(name).__doc__ or "").partition("\n")[0] for name in sorted(_FOLDERS)}
