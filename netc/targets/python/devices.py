"""What timing a module needs of PyTorch's devices."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from netc.ir import Array, Graph
from netc.support.diagnostics import error


def tensors_on(graph: Graph, inputs: Mapping[str, Array], device: str) -> list[Any]:
    from netc.targets.python.execution import to_tensor

    arrays = (inputs[name].astype(x.dtype.numpy) for name, x in graph.inputs.items())
    return [to_tensor(array).to(device) for array in arrays]


def waiter(device: str) -> Callable[[], None]:
    """A function that waits until the device has done its work."""
    import torch

    if device == "cpu":
        return lambda: None
    present = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    if not present or device not in ("cuda", *present):
        message = f"PyTorch has no device `{device}` here"
        raise error("no-gpu", message, help=f"it has {', '.join(['cpu', *present])}")
    return partial(torch.cuda.synchronize, device)


def describe(device: str) -> str:
    import torch

    return "the CPU" if device == "cpu" else torch.cuda.get_device_name(device)
