"""How long a compiled model takes in its real runtime, as a whole and layer by layer."""

from __future__ import annotations

import ast
import inspect
import json
import statistics
import sys
import textwrap
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType
from typing import Any, NamedTuple

from netc.driver.compiler import Compiled
from netc.ir import Array
from netc.support.diagnostics import error

_WARM_UP = 2  # calls, which compile, search and allocate


class Part(NamedTuple):
    name: str
    operation: str
    seconds: float


class Timing(NamedTuple):
    """All times are medians."""

    runtime: str
    seconds: float
    parts: list[Part]


def time_onnx(compiled: Compiled, inputs: Mapping[str, Array], rounds: int, device: str) -> Timing:
    """The parts are onnxruntime's nodes after its own fusion, from its profiler."""
    session = compiled.load()
    import onnxruntime

    feed = {name: inputs[name].astype(x.dtype.numpy) for name, x in compiled.graph.inputs.items()}
    seconds = _median(lambda: session.run(None, feed), rounds)
    with TemporaryDirectory(prefix="netc-", ignore_cleanup_errors=True) as folder:
        settings = session.get_session_options()
        settings.enable_profiling, settings.profile_file_prefix = True, str(Path(folder, "profile"))
        path, *_ = compiled.save(Path(folder, "model.onnx"))
        session = onnxruntime.InferenceSession(path, settings, providers=session.get_providers())
        _median(lambda: session.run(None, feed), rounds)
        events = json.loads(Path(session.end_profiling()).read_bytes(), strict=False)
    times = defaultdict(list)
    for event in events:
        if event["cat"] == "Node" and event["name"].endswith("_kernel_time"):
            key = event["name"].removesuffix("_kernel_time"), event["args"]["op_name"]
            times[key].append(event["dur"] / 1e6)
    parts = [Part(*key, statistics.median(each)) for key, each in times.items()]
    return Timing(f"onnxruntime {onnxruntime.__version__} on the CPU", seconds, parts)


def time_torch(compiled: Compiled, inputs: Mapping[str, Array], rounds: int, device: str) -> Timing:
    """The parts are the statements of `forward`, run eagerly."""
    module = compiled.load()
    import torch

    wait = _waiter(device)
    call = partial(module.to(device), *_tensors(compiled, inputs, device))
    statements = _statements(module.forward)
    with torch.no_grad():
        seconds = _median(lambda: (call(), wait()), rounds)
        traces = [_trace(call, module.forward.__code__, wait) for _ in range(rounds)]
    parts = [
        Part(*label, statistics.median(sum(trace[line] for line in lines) for trace in traces))
        for lines, label in statements.items()
    ]
    return Timing(f"PyTorch {torch.__version__} on {_describe(device)}", seconds, parts)


def time_triton(
    compiled: Compiled, inputs: Mapping[str, Array], rounds: int, device: str
) -> Timing:
    """The parts are the steps of the schedule, each by itself, so their overlap does not show."""
    network = compiled.load()
    import torch
    import triton

    device = str(network.device)
    wait, tensors = _waiter(device), _tensors(compiled, inputs, device)
    seconds = _median(lambda: (network(*tensors), wait()), rounds)
    with torch.no_grad(), network.turn():
        plan = network.plan(*tensors)
        parts = [Part(", ".join(step.layers), step.name, plan.time(step)) for step in plan.steps]
        if callable(plan.outputs):
            late = _median(lambda: (plan.finish(), wait()), rounds)
            parts.append(Part("(after the graph)", "PyTorch", late))
    where = "under its interpreter" if device == "cpu" else f"on {_describe(device)}"
    return Timing(f"Triton {triton.__version__} {where}", seconds, parts)


TIMERS = {"onnx": time_onnx, "torch": time_torch, "triton": time_triton}


def _median(call: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(_WARM_UP + rounds):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[_WARM_UP:])


def _tensors(compiled: Compiled, inputs: Mapping[str, Array], device: str) -> list[Any]:
    from netc.targets.python.execution import to_tensor

    arrays = (inputs[name].astype(x.dtype.numpy) for name, x in compiled.graph.inputs.items())
    return [to_tensor(array).to(device) for array in arrays]


def _waiter(device: str) -> Callable[[], None]:
    """What waits until the device has done its work."""
    import torch

    if device == "cpu":
        return lambda: None
    present = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    if not present or device not in ("cuda", *present):
        message = f"PyTorch has no device `{device}` here"
        raise error("no-gpu", message, help=f"it has {', '.join(['cpu', *present])}")
    return partial(torch.cuda.synchronize, device)


def _describe(device: str) -> str:
    import torch

    return "the CPU" if device == "cpu" else torch.cuda.get_device_name(device)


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
