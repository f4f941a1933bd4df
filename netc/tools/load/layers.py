"""What a loaded network needs besides PyTorch's own modules."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from netc.ir.types import describe
from netc.support.diagnostics import NetcError, error


class InnerProduct(nn.Linear):
    """An `nn.Linear` that first flattens its input from `axis` on."""

    def __init__(self, linear: nn.Linear, axis: int, name: str) -> None:
        super().__init__(linear.in_features, linear.out_features, device="meta")
        self.weight, self.bias, self.axis, self.name = linear.weight, linear.bias, axis, name

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        rows = input.flatten(self.axis)
        if rows.shape[-1] != self.in_features:
            advice = "give an image of the size that it was trained on, or stop before this layer"
            raise _misfit(f"layer `{self.name}`", f"{self.in_features} features", input, advice)
        return super().forward(rows)


@dataclass(frozen=True)
class SizeCheck:
    """A forward pre-hook, for code that holds for some sizes only. A string is any size."""

    subject: str
    shapes: tuple[tuple[int | str, ...], ...]

    def __call__(self, module: nn.Module, inputs: tuple[Any, ...]) -> None:
        for shape, x in zip(self.shapes, inputs, strict=False):
            pairs = zip(shape, x.shape, strict=False)
            if len(shape) != x.dim() or any(isinstance(n, int) and n != m for n, m in pairs):
                advice = "load the network with other `input_shapes`, or with earlier `outputs`"
                raise _misfit(self.subject, "x".join(map(str, shape)), x, advice)


def _misfit(subject: str, wanted: str, x: torch.Tensor, advice: str) -> NetcError:
    message = f"{subject} takes {wanted}, but its input is {describe(tuple(x.shape))}"
    return error("shape-mismatch", message, help=advice)
