"""The tuning file: for each kernel, the engines that `--tune` measured, the fastest first."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from netc.ir import Node, Op, ops
from netc.ir.schedule import Engine
from netc.passes.schedule.fused import Fused
from netc.support import files
from netc.support.diagnostics import error
from netc.support.files import json_bytes
from netc.targets.triton import engines

_FORMAT, _VERSION = "netc-tuning", 1


class Entry(NamedTuple):
    card: str
    engines: list[Engine]


Table: TypeAlias = dict[str, Entry]


def signature(fused: Fused, *, tf32: bool) -> str:
    """What a kernel computes, without names, so that like layers share their tuning."""
    parts = [f"{fused.kind}:", str(fused.x.type)] if fused.core else [f"{fused.kind}:"]
    parts += map(_describe, (*fused.prologue, *fused.core, *fused.epilogue))
    text = " ".join([*parts, "->", str(fused.y.type)])
    return f"{text} tf32" if tf32 else text


def _describe(node: Node[Op]) -> str:
    if isinstance(op := node.op, ops.Conv):
        return f"Conv({list(node.inputs[1].shape)}, {op.stride}, {op.pads}, {op.dilation})"
    if isinstance(op, ops.Pool):
        return f"{op.kind}({op.kernel}, {op.stride}, {op.pads})"
    return op.kind


def chunks(table: Table) -> list[bytes]:
    kernels = {
        name: {"card": card, "engines": {engine.name: dict(engine.config) for engine in ranked}}
        for name, (card, ranked) in sorted(table.items())
    }
    return json_bytes({"format": _FORMAT, "version": _VERSION, "kernels": kernels})


def read(path: Path) -> Table:
    try:
        document = json.loads(str(files.view(path), "utf-8-sig"))
        if document["format"] != _FORMAT:
            raise ValueError(f"its format is {document['format']!r}")
        if document["version"] != _VERSION:
            raise ValueError(f"it has version {document['version']}, and netc reads {_VERSION}")
        return {name: _entry(name, entry) for name, entry in document["kernels"].items()}
    except KeyError as key:
        reason = f"it lacks the key {key}"
    except (TypeError, AttributeError, RecursionError):
        reason = "it has another structure"
    except ValueError as fault:
        reason = str(fault)
    message = f"`{path}` is not a tuning file that netc can use: {reason}"
    raise error("bad-tuning-file", message, help="`--tune` makes one under a new name")


def _entry(name: str, stored: Any) -> Entry:
    ranked = [Engine(engine, tuple(config.items())) for engine, config in stored["engines"].items()]
    for engine in ranked:
        if not engines.is_valid(engine, name.partition(":")[0]):
            raise ValueError(f"`{engine}` cannot run `{name}`")
    return Entry(str(stored["card"]), ranked)
