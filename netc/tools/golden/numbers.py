"""Compares a model with the numbers of a golden set."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

from netc.driver.options import Options
from netc.frontends.model import Model
from netc.support.diagnostics import NetcError, Report, listing
from netc.tools.golden import stored
from netc.tools.golden.golden_set import GoldenSet
from netc.tools.golden.outcome import Drift, Outcome
from netc.tools.verify.blame import mismatch
from netc.tools.verify.difference import Tolerance
from netc.tools.verify.dumps import read_npz
from netc.tools.verify.judge import judge
from netc.tools.verify.reference import Reference

_RECORD_AGAIN = "delete the set and record it again"


def check_numbers(
    golden: GoldenSet,
    model: Model,
    options: Options,
    outcome: Outcome,
    report: Report,
    unsaved: Mapping[str, stored.Saved],
) -> Iterator[tuple[str, Reference]]:
    """Checks each sample in turn, and yields the model's unoptimised run on it."""
    is_edited, has_drifted, count = bool(outcome.changes), False, len(golden.samples)
    for done, (name, sample) in enumerate(golden.numbers.items()):
        report.progress(f"{golden.folder}: {name}", done, count)
        path = golden.folder / name
        saved = unsaved.get(name) or read_npz(path)
        try:
            inputs = stored.read_inputs(saved, path, model, options)
            reference = Reference(model.graph, inputs, Report())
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
            outcome.contents[name] = stored.to_bytes(stored.updated(saved, reference, count))
        yield sample, reference


def _drifts(
    golden: GoldenSet, path: Path, reference: Reference, saved: stored.Saved, *, is_edited: bool
) -> list[Drift]:
    found = stored.read_blobs(saved, reference)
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
