"""What a golden set keeps as text. None of it depends on the CPU or on a library's version."""

from __future__ import annotations

import difflib
import hashlib
import json
from pathlib import Path

import numpy as np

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
