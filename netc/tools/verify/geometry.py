"""Checks the prior boxes and the decoders of a narrow build, which keeps them in float32.

The tolerance of 16 or 8 bits would hide a wrong variance or anchor, so they get a finer one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from netc.ir import Trait, Value, ops
from netc.tools.verify.difference import Difference, difference
from netc.tools.verify.reference import decides
from netc.tools.verify.tasks.detector import Detector

if TYPE_CHECKING:
    from netc.tools.verify.judge import Run

_SMALL_PRIOR = 0.05  # a corner or a variance below this is measured against this


def misplaced_boxes(run: Run) -> dict[Value, Difference]:
    """The prior boxes and the decoders' results that are beyond the finer tolerance."""
    if not run.tolerance.is_narrow:
        return {}
    gaps = {value: gap for value in run.found if (gap := _error(run, value))}
    return {value: gap for value, gap in gaps.items() if gap.error > run.tolerance.geometry}


def _error(run: Run, value: Value) -> Difference | None:
    found, node = run.found[value], value.node
    if _holds_priors(value):
        expected = run.reference.arrays[value]
        return difference(found, expected, np.abs(expected) + _SMALL_PRIOR)
    if not node.op.has(Trait.GIVES_INDICES) or value is not node.outputs[0]:
        return None
    for task in run.reference.tasks:
        if task.output is value and isinstance(task, Detector):
            return _shift(run, task)
    if not decides(node) and run.isolates(value):
        # A runtime may decode from operands that it rounds only for the probe.
        gap = difference(found, run.replayed[value])
        return gap if gap.error > 2 * run.tolerance.geometry else None
    return None


def _shift(run: Run, task: Detector) -> Difference | None:
    """The worst box's shift if the decoder's operands are known, else the median box's."""
    found, tolerance = run.found[task.output], run.tolerance
    if run.isolates(task.output):
        return max(task.shifts(found, run.replayed, tolerance.limit), default=None)
    if tolerance.precision == "int8":
        return None
    shifts = task.shifts(found, run.reference.arrays, tolerance.limit, tolerance.rounding / 4)
    median = shifts[(len(shifts) - 1) // 2] if shifts else Difference(0.0)
    return median if median.error > 2 * tolerance.geometry else None


def _holds_priors(value: Value) -> bool:
    node = value.node
    is_moved = node.op.has(Trait.MOVES) and all(map(_holds_priors, node.inputs))
    return is_moved or isinstance(node.op, ops.PriorBox)
