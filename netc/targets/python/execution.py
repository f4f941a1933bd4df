"""Moves NumPy arrays through generated modules. Unlike the rest of the target, it imports torch."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import torch

from netc.ir import Array, DType, Graph
from netc.support.diagnostics import error


def to_tensor(array: Array) -> torch.Tensor:
    """Copies an array into a tensor, since weights are read-only views of their file."""
    if DType.of(array) == DType.BFLOAT16:
        return torch.from_numpy(array.astype(np.float32)).bfloat16()
    return torch.from_numpy(np.array(array, order="C"))


def to_array(tensor: torch.Tensor) -> Array:
    if tensor.dtype == torch.bfloat16:
        return to_array(tensor.float()).astype(DType.BFLOAT16.numpy)
    return tensor.numpy(force=True).copy()


def run(
    module: torch.nn.Module, graph: Graph, inputs: Mapping[str, Array], device: str = "cpu"
) -> dict[str, Array]:
    arrays = (np.asarray(inputs[name], value.dtype.numpy) for name, value in graph.inputs.items())
    given = [to_tensor(array).to(device) for array in arrays]
    try:
        with torch.no_grad():
            results = module(*given)
    except ValueError as fault:
        raise error("shape-mismatch", str(fault)) from None
    tensors = results if isinstance(results, tuple) else (results,)
    return dict(zip(graph.outputs, map(to_array, tensors), strict=True))
