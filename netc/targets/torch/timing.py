"""Times a generated module, as a whole and statement by statement."""

from __future__ import annotations

import ast
import inspect
import statistics
import sys
import textwrap
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from types import FrameType
from typing import Any

from netc.ir import Array, Graph
from netc.targets.python.devices import describe, tensors_on, waiter
from netc.targets.timing import Part, Timing, median


def time_torch(
    module: Any, graph: Graph, inputs: Mapping[str, Array], rounds: int, device: str
) -> Timing:
    """Times a call, and each statement of `forward` run eagerly."""
    import torch

    wait = waiter(device)
    call = partial(module.to(device), *tensors_on(graph, inputs, device))
    statements = _statements(module.forward)
    with torch.no_grad():
        seconds = median(lambda: (call(), wait()), rounds)
        traces = [_trace(call, module.forward.__code__, wait) for _ in range(rounds)]
    parts = [
        Part(*label, statistics.median(sum(trace[line] for line in lines) for trace in traces))
        for lines, label in statements.items()
    ]
    return Timing(f"PyTorch {torch.__version__} on {describe(device)}", seconds, parts)


def _statements(function: Any) -> dict[range, tuple[str, str]]:
    """The lines of each assignment, with its variable and what it calls, the innermost first."""
    lines, first = inspect.getsourcelines(function)
    found = {}
    for statement in ast.walk(ast.parse(textwrap.dedent("".join(lines)))):
        if isinstance(statement, ast.Assign):
            calls = [node.func for node in ast.walk(statement) if isinstance(node, ast.Call)]
            names = [ast.unparse(call).rpartition(".")[2] for call in reversed(calls)]
            span = range(first + statement.lineno - 1, first + (statement.end_lineno or 0))
            found[span] = ast.unparse(statement.targets[0]), ", ".join(names) or "arithmetic"
    return found


def _trace(call: Callable[[], object], code: object, wait: Callable[[], None]) -> dict[int, float]:
    """The seconds that one call spends on each line of `code`."""
    spent: dict[int, float] = defaultdict(float)
    line, start = 0, 0.0

    def on_line(frame: FrameType, event: str, argument: object) -> Any:
        nonlocal line, start
        wait()
        spent[line] += time.perf_counter() - start
        line, start = frame.f_lineno, time.perf_counter()
        return on_line

    before = sys.gettrace()
    sys.settrace(lambda frame, *_: on_line if frame.f_code is code else None)
    try:
        call()
    finally:
        sys.settrace(before)
    return spent
