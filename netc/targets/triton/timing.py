"""Times a generated module, as a whole and step by step."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from netc.ir import Array, Graph
from netc.targets.python.devices import describe, tensors_on, waiter
from netc.targets.timing import Part, Timing, median


def time_triton(network: Any, graph: Graph, inputs: Mapping[str, Array], rounds: int) -> Timing:
    """Times a call, and each step of the schedule alone, so their overlap does not show."""
    import torch
    import triton

    device = str(network.device)
    wait, tensors = waiter(device), tensors_on(graph, inputs, device)
    seconds = median(lambda: (network(*tensors), wait()), rounds)
    with torch.no_grad(), network.turn():
        plan = network.plan(*tensors)
        parts = [Part(", ".join(step.layers), step.name, plan.time(step)) for step in plan.steps]
        if callable(plan.outputs):
            late = median(lambda: (plan.finish(), wait()), rounds)
            parts.append(Part("(after the graph)", "PyTorch", late))
    where = "under its interpreter" if device == "cpu" else f"on {describe(device)}"
    return Timing(f"Triton {triton.__version__} {where}", seconds, parts)
