"""The numbers of a golden set: which are kept, and how a model is held to them."""

from __future__ import annotations

import math
from collections.abc import Mapping

from netc.driver import samples
from netc.ir import Array, Graph, Value
from netc.support.diagnostics import NetcError, Report, listing
from netc.tools.golden.golden_set import NUMBERS, GoldenSet
from netc.tools.golden.outcome import Drift, Outcome
from netc.tools.verify.comparison import verify_saved
from netc.tools.verify.reference import DECIDING, Reference

_INNER_BYTES = 1 << 20  # for blobs that only help to find where a difference starts
_RECORD_AGAIN = "delete the set and record it again"


def check_numbers(
    golden: GoldenSet, graph: Graph, saved: Mapping[str, Array], outcome: Outcome, report: Report
) -> Reference | None:
    """Gives the unoptimised run on the recorded inputs, if that can be made."""
    try:
        inputs = {name: saved[f"input:{name}"] for name in graph.inputs if f"input:{name}" in saved}
        reference = Reference(graph, samples.check_inputs(graph, inputs), report)
    except NetcError as failure:
        message = f"the model cannot run on the inputs in `{golden.folder / NUMBERS}`"
        reason = failure.diagnostics[0].message
        outcome.faults.append(Drift.of(f"{message}: {reason}", help=_RECORD_AGAIN))
        return None
    drifts = _drifts(golden, reference, saved, is_edited=bool(outcome.changes))
    if golden.from_dump:
        outcome.faults += drifts
    elif drifts:
        outcome.changes += drifts
        outcome.contents[NUMBERS] = samples.npz(kept_numbers(reference, reference.arrays))
    return reference


def _drifts(
    golden: GoldenSet, reference: Reference, saved: Mapping[str, Array], *, is_edited: bool
) -> list[Drift]:
    path = golden.folder / NUMBERS
    found = {value: saved[key] for key, value in _keys(reference).items() if key in saved}
    advice = f"netc does not replace numbers from a dump: {_RECORD_AGAIN}" * golden.from_dump
    comparison = verify_saved(found, reference, golden.tolerance, f"numbers in `{path}`", advice)
    drifts = []
    if not comparison.passed and is_edited:  # a diff names the layer better than the kept blobs
        worst = max(finding.difference.error for finding in comparison.findings.values())
        how = "are not comparable with" if worst == math.inf else f"are up to {worst:.2g} off"
        drifts.append(Drift.of(f"the numbers {how} those in `{path}`", help=advice))
    elif not comparison.passed:
        drifts.append(Drift(comparison.diagnostics[0]._replace(code="drift")))
    if missing := [name for name, value in reference.graph.outputs.items() if value not in found]:
        drifts.append(Drift.of(f"`{path}` lacks the output {listing(missing)}", help=advice))
    return drifts


def _keys(reference: Reference) -> dict[str, Value]:
    outputs = {f"output:{name}": value for name, value in reference.graph.outputs.items()}
    known = {*outputs.values(), *reference.graph.inputs.values()}
    blobs = reference.last_versions.items()
    return outputs | {f"data:{name}": value for name, value in blobs if value not in known}


def kept_numbers(reference: Reference, arrays: Mapping[Value, Array]) -> dict[str, Array]:
    """The inputs, the outputs, what a choice is made from, and as many small blobs as fit."""
    keys = {key: value for key, value in _keys(reference).items() if value in arrays}
    kept, room = set(reference.graph.outputs.values()), _INNER_BYTES
    for value in sorted(keys.values(), key=lambda value: arrays[value].size):
        room -= arrays[value].nbytes
        if room >= 0 or any(isinstance(user.op, DECIDING) for user in value.users):
            kept.add(value)
    inputs = {f"input:{name}": array for name, array in reference.inputs.items()}
    return inputs | {key: arrays[value] for key, value in keys.items() if value in kept}
