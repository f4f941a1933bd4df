"""What a model's file says about itself, for whoever gets it without its command line."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from netc.ir import Graph, ops
from netc.passes.edits import Edits
from netc.support.settings import StrPath

_VERSION = 1


def metadata(graph: Graph, edits: Edits) -> dict[str, str]:
    entries = {"weights": "untrained"} if graph.is_untrained else {}
    inputs = (node.op for node in graph.find(ops.Input))
    images = {x.name: _image(x, edits) for x in inputs if x.type.rank == 4}
    if images:
        entries["preprocessing"] = json.dumps({"version": _VERSION, "inputs": images})
    return entries


def _image(x: ops.Input, edits: Edits) -> dict[str, Any]:
    if edits.image_inputs and x.name not in edits.image_inputs:
        edits = Edits()
    return {
        "layout": edits.input_layout,
        "channel_order": "rgb" if x.order == "rgb" else edits.input_order or "as trained",
        "built_in": _steps(edits.mean, edits.scale),
        "not_built_in": _steps(x.mean, () if x.scale == 1 else (x.scale,)),
    }


def _steps(mean: Sequence[float] | StrPath, scale: Sequence[float]) -> dict[str, Any]:
    """A mean file goes by its name alone, since its folder is the builder's own affair."""
    steps = {"mean": Path(mean).name if isinstance(mean, str | os.PathLike) else mean}
    return {step: value for step, value in (steps | {"scale": scale}).items() if value}
