"""The results of a verification, as plain data. `--json` prints them, and the report shows them."""

from __future__ import annotations

import math
import platform
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

import netc
from netc.driver.stored import options_to_json
from netc.ir import Array, Graph, Value
from netc.support import files
from netc.support.diagnostics import Diagnostic
from netc.tools.verify.comparison import Comparison, Exhibit
from netc.tools.verify.subject import Subject, sha256
from netc.tools.verify.tasks.boxes import Box, match, rows_of
from netc.tools.verify.tasks.detector import Detector
from netc.tools.verify.tasks.task import Agreement, Task
from netc.tools.verify.trial import Trial


def results_of(
    subject: Subject,
    trial: Trial,
    comparisons: Sequence[Comparison],
    diagnostics: Sequence[Diagnostic],
    *,
    passed: bool,
) -> dict[str, Any]:
    """The object that `--json` prints. docs/verify.md describes its keys."""
    model, options = subject.compiled.model, subject.compiled.job.options
    sample_hashes = (files.sha256(path).encode() for path in trial.files)
    return {
        "version": 1,
        "passed": passed,
        "untrained": model.graph.is_untrained,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "model": options.reading.model.name,
        "target": options.target,
        "precision": subject.precision,
        "options": options_to_json(options, Path()),
        "files": [
            *(_file("source", path, str(path)) for path in dict.fromkeys(model.files)),
            *(
                _file("existing", path, str(path))
                if subject.existing
                else _file("build", path, path.name)
                for path in subject.files
            ),
        ],
        "samples": {
            "count": trial.count,
            "inputs": list(trial.inputs),
            "made_up": trial.made_up,
            "sha256": sha256(sample_hashes) if trial.files else None,
        },
        "versions": {
            "netc": netc.__version__,
            "Python": platform.python_version(),
            "NumPy": np.__version__,
            "system": f"{platform.system()} {platform.machine()}",
        },
        "source_seconds": trial.source_seconds,
        "comparisons": {each.title: _comparison(each, model.graph) for each in comparisons},
        "diagnostics": [found.to_json() for found in diagnostics],
    }


def computed_blobs(graph: Graph) -> Iterator[Value]:
    outputs = set(graph.outputs.values())
    for node in graph.operations:
        yield from (value for value in node.outputs if value.blob or value in outputs)


def _file(role: str, path: Path, name: str) -> dict[str, Any]:
    return {"role": role, "path": name, "bytes": path.stat().st_size, "sha256": files.sha256(path)}


def _comparison(comparison: Comparison, graph: Graph) -> dict[str, Any]:
    blobs = [
        {
            "layer": value.node.origin.layer,
            "type": value.node.origin.type,
            "blob": value.name,
            "position": position,
            "error": _finite(finding.difference.error),
            "verdict": finding.verdict.name.lower().replace("_", "-"),
        }
        for position, value in enumerate(computed_blobs(graph))
        if (finding := comparison.findings.get(value))
    ]
    return {
        "passed": comparison.passed,
        "tolerance": comparison.tolerance.limit,
        "summary": comparison.summary,
        "runtime": comparison.runtime,
        "samples": comparison.samples,
        "failures": comparison.failures,
        "failed_samples": comparison.failed_samples,
        "tasks": _tasks(comparison.agreements),
        "load_seconds": comparison.load_seconds,
        "run_seconds": comparison.run_seconds,
        "worst": [_exhibit(exhibit, comparison.tolerance.limit) for exhibit in comparison.worst],
        "blobs": blobs,
    }


def _tasks(agreements: Mapping[Task, Agreement]) -> list[dict[str, Any]]:
    return [
        {
            "output": task.name,
            "kind": task.kind,
            "summary": task.summary(agreement),
            **({"accuracy": text} if (text := task.accuracy(agreement)) else {}),
            **agreement.counts,
            **{f"largest_{name}": size for name, size in agreement.largest.items()},
            "near_ties": agreement.near_ties,
            "changed": agreement.changed,
        }
        for task, agreement in agreements.items()
    ]


def _exhibit(exhibit: Exhibit, tolerance: float) -> dict[str, Any]:
    tasks = _tasks(exhibit.agreements)
    for entry, (task, agreement) in zip(tasks, exhibit.agreements.items(), strict=True):
        entry["worst_change"] = agreement.worst_change
        if isinstance(task, Detector) and "boxes" in agreement.counts:
            ours, theirs = (rows_of(run[task.output]) for run in (exhibit.expected, exhibit.found))
            (i, j), _ = match(ours, theirs, tolerance)
            entry |= {"source_boxes": _boxes(ours, i), "build_boxes": _boxes(theirs, j)}
    return {
        "sample": exhibit.sample,
        "passed": exhibit.passed,
        "error": _finite(exhibit.error),
        "tasks": tasks,
    }


def _boxes(rows: Array, matched: Array) -> list[dict[str, Any]]:
    return [
        {name: _finite(round(x, 5)) for name, x in zip(Box._fields, row, strict=True)}
        | {"matched": index in matched}
        for index, row in enumerate(rows.tolist())
    ]


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
