"""Torch7's LogSigmoid, which Caffe lacks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from netc.ir.ops.activation import Activation, Softplus

if TYPE_CHECKING:
    from netc.ir.graph import Value


class LogSigmoid(Activation):
    """log(1 / (1 + e^-x)), without overflow."""

    def decompose(self, x: Value) -> Value:
        return -Softplus()(-x)
