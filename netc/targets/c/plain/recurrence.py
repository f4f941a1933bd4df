"""The time steps of LSTM and RNN as one loop, whose matrix products run on a kernel."""

from __future__ import annotations

from netc.ir import DType, Value, ops
from netc.ir.types import pinned_shape
from netc.passes.schedule.sizes import typical
from netc.targets.c import text
from netc.targets.c.plain.table import PlainStep, spells
from netc.targets.c.unit import Kernel
from netc.targets.c.weights import Tensor

_FEW_SEQUENCES = 3  # up to here, `direct` would leave most of its register tile empty


def _fits(op: ops.Recurrence, driven: Value, cont: Value, weight: Value, *states: Value) -> bool:
    return weight.is_stored and driven.dtype == DType.FLOAT32


@spells(ops.Recurrence, fits=_fits)
def recurrence(
    step: PlainStep, op: ops.Recurrence, driven: Value, cont: Value, weight: Value, *states: Value
) -> None:
    steps, batch, gates = driven.shape
    inputs = step.view(driven)
    if inputs.strides[-1] != 1:
        inputs = step.dense(inputs)
    carried = [step.dense_y(i) for i, _ in enumerate(states, 1)]
    for state, first in zip(carried, states, strict=True):
        step.copy(state, step.view(first))
    settings = text.designated(
        steps=step.size(steps),
        batch=step.size(batch),
        driven=step.pointer(inputs),
        step_stride=step.size(inputs.strides[0]),
        row_stride=step.size(inputs.strides[1]),
        cont=step.pointer(step.dense(step.view(cont))),
        y=step.pointer(step.dense_y()),
        **dict(zip("hc", map(step.pointer, carried), strict=False)),
        sums=step.pointer(step.temporary((batch, gates))),
    )
    step.unit.sources.add("kernels/recurrence.h")
    product = _product(step, weight, typical(batch, step.unit.typical))
    step.add(f"TRY(run_recurrence(net, {product}, &(Recurrence){settings}));")


def _product(step: PlainStep, weight: Value, batch: int) -> int:
    """Adds the layer that multiplies by the hidden weights, and returns its number."""
    gates, hidden = pinned_shape(weight.shape, "the hidden weights")
    sizes = {"channels": hidden, "filters": gates, "groups": 1}
    if batch <= _FEW_SEQUENCES:
        matrix = Tensor(weight.array.T, row_multiple=16)
        return step.unit.layer(Kernel.named("linear"), matrix, **sizes)
    one_pixel = {f"{name}_{axis}": 1 for name in ("kernel", "stride", "dilation") for axis in "hw"}
    matrix = Tensor(weight.array.T)
    return step.unit.layer(Kernel.named("direct"), matrix, **sizes, **one_pixel, pixels=48)
