"""The numbers of a golden set: which are kept, and how a model is held to them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

from netc.driver import samples
from netc.driver.arrays import npz
from netc.ir import Array, Graph, Value
from netc.support.diagnostics import NetcError, Report, listing
from netc.tools.golden.golden_set import GoldenSet
from netc.tools.golden.outcome import Drift, Outcome
from netc.tools.verify.blame import mismatch
from netc.tools.verify.difference import Tolerance
from netc.tools.verify.dumps import read_npz
from netc.tools.verify.judge import judge
from netc.tools.verify.reference import Reference, decides, last_versions

Saved: TypeAlias = dict[str, Array]

_INNER_BYTES = 1 << 20  # for blobs that only help to find where a difference starts
_RECORD_AGAIN = "delete the set and record it again"


def check_numbers(
    golden: GoldenSet, graph: Graph, outcome: Outcome, report: Report, unsaved: Mapping[str, Saved]
) -> Iterator[tuple[str, Reference]]:
    """Holds the model to each sample in turn, and gives its unoptimised run on that sample."""
    is_edited, has_drifted, count = bool(outcome.changes), False, len(golden.samples)
    for done, (name, sample) in enumerate(golden.numbers.items()):
        report.progress(f"{golden.folder}: {name}", done, count)
        path = golden.folder / name
        saved = unsaved.get(name) or read_npz(path)
        inputs = {x: saved[f"input:{x}"] for x in graph.inputs if f"input:{x}" in saved}
        try:
            reference = Reference(graph, samples.check_inputs(graph, inputs), Report())
            reference.check_has_numbers()
        except NetcError as failure:
            reason = failure.diagnostics[0].message
            message = f"the model cannot run on the inputs in `{path}`: {reason}"
            outcome.faults.append(Drift.of(message, help=_RECORD_AGAIN))
            return
        if drifts := _drifts(golden, path, reference, saved, is_edited=is_edited):
            if not has_drifted:  # the other samples would only say it again
                (outcome.faults if golden.from_dump else outcome.changes).extend(drifts)
            has_drifted = True
            outcome.contents[name] = npz(kept_numbers(reference, reference.arrays, count))
        yield sample, reference


def _drifts(
    golden: GoldenSet, path: Path, reference: Reference, saved: Saved, *, is_edited: bool
) -> list[Drift]:
    found = {value: saved[key] for key, value in _keys(reference).items() if key in saved}
    advice = ""
    if golden.from_dump:
        advice = f"netc does not replace numbers from a dump: {_RECORD_AGAIN}"
    seen, drifts = judge(reference, found, Tolerance(golden.tolerance)), []
    if seen.first_failure is not None and is_edited:  # a diff names the layer better
        worst = max(finding.difference.error for finding in seen.findings.values())
        how = "are not comparable with" if worst == math.inf else f"are up to {worst:.2g} off"
        drifts.append(Drift.of(f"the numbers {how} those in `{path}`", help=advice))
    elif seen.first_failure is not None:
        fault = mismatch(seen, reference, f"from the numbers in `{path}`", advice)
        drifts.append(Drift(fault._replace(code="drift")))
    if missing := [name for name, value in reference.graph.outputs.items() if value not in found]:
        drifts.append(Drift.of(f"`{path}` lacks the output {listing(missing)}", help=advice))
    return drifts


def _keys(reference: Reference) -> dict[str, Value]:
    outputs = {f"output:{name}": value for name, value in reference.graph.outputs.items()}
    known = {*outputs.values(), *reference.graph.inputs.values()}
    blobs = last_versions(reference.graph).items()
    return outputs | {f"data:{name}": value for name, value in blobs if value not in known}


def kept_numbers(reference: Reference, arrays: Mapping[Value, Array], sharers: int) -> Saved:
    """The inputs, the outputs, what a choice is made from, and as many small blobs as fit.

    The room for those is split among `sharers` samples.
    """
    keys = {key: value for key, value in _keys(reference).items() if value in arrays}
    kept, room = set(reference.graph.outputs.values()), _INNER_BYTES // sharers
    for value in sorted(keys.values(), key=lambda value: arrays[value].size):
        room -= arrays[value].nbytes
        if room >= 0 or any(map(decides, value.users)):
            kept.add(value)
    inputs = {f"input:{name}": array for name, array in reference.inputs.items()}
    return inputs | {key: arrays[value] for key, value in keys.items() if value in kept}
