"""`netc verify`."""

from __future__ import annotations

import argparse
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netc.cli import flags
from netc.cli.console import Console
from netc.cli.table import format_table
from netc.support.diagnostics import counted

if TYPE_CHECKING:
    from netc.ir import Graph, Value
    from netc.tools.verify.comparison import Comparison
    from netc.tools.verify.trial import Trial


def configure(parser: argparse.ArgumentParser) -> None:
    add_trial(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    flags.add_model(parser)
    flags.add_target(parser)


def add_trial(parser: argparse.ArgumentParser) -> None:
    flags.add_inputs(parser)
    parser.add_argument(
        "--against", type=Path, metavar="DUMP", help="blobs that Caffe saved: an .npz or a prefix"
    )
    parser.add_argument(
        "--tolerance",
        type=_tolerance,
        metavar="X",
        help="as a share of a blob's largest value (default for float32: 1e-4)",
    )


def trial(args: argparse.Namespace) -> Trial:
    from netc.tools.verify.trial import Trial

    return Trial(args.inputs, args.against, args.tolerance)


def main(args: argparse.Namespace, console: Console) -> int:
    from netc.driver.compiler import build
    from netc.driver.job import Job

    compiled = build(Job(flags.options(args), console, console.watch))
    comparisons = trial(args).verify(compiled)
    console.show()
    if args.json:
        print(json.dumps(_to_json(compiled.model.graph, comparisons), indent=2))
    elif not console.quiet:
        print(_table(compiled.model.graph, comparisons), flush=True)
    conclude(comparisons, console)
    console.say(*(f"verified: {verdict(comparison)}" for comparison in comparisons))
    return 0


def conclude(comparisons: Sequence[Comparison], console: Console) -> None:
    """Stops unless all of them passed."""
    for comparison in comparisons:
        console.extend(comparison.diagnostics)
    console.flush()


def verdict(comparison: Comparison) -> str:
    errors = [finding.difference.error for finding in comparison.findings.values()]
    agreed = [error for error in errors if error <= comparison.tolerance]
    text = f"{comparison.title} agrees with the source in {counted(len(agreed), 'blob')}"
    text += f", to {max(agreed, default=0):.2g} (allowed: {comparison.tolerance:g})"
    return text + f"; rounding explains the other {len(errors) - len(agreed)}" * (agreed != errors)


def _blobs(graph: Graph) -> Iterator[Value]:
    outputs = set(graph.outputs.values())
    for node in graph.operations:
        yield from (value for value in node.outputs if value.blob or value in outputs)


def _table(graph: Graph, comparisons: Sequence[Comparison]) -> str:
    rows = [["layer", "type", "blob", *(comparison.title for comparison in comparisons), ""]]
    for value in _blobs(graph):
        findings = [comparison.findings.get(value) for comparison in comparisons]
        errors = (f"{finding.difference.error:.1e}" if finding else "-" for finding in findings)
        remarks = dict.fromkeys(finding.verdict.value for finding in findings if finding)
        origin = value.node.origin
        rows.append(
            [origin.layer, origin.type, value.name, *errors, "; ".join(filter(None, remarks))]
        )
    return format_table(rows, right=range(3, 3 + len(comparisons)))


def _to_json(graph: Graph, comparisons: Sequence[Comparison]) -> dict[str, Any]:
    def blobs(comparison: Comparison) -> Iterator[dict[str, Any]]:
        for value in _blobs(graph):
            if finding := comparison.findings.get(value):
                error = finding.difference.error
                yield {
                    "layer": value.node.origin.layer,
                    "blob": value.name,
                    "error": error if math.isfinite(error) else None,
                    "verdict": finding.verdict.name.lower().replace("_", "-"),
                }

    results = {
        each.title: {"passed": each.passed, "tolerance": each.tolerance, "blobs": [*blobs(each)]}
        for each in comparisons
    }
    return {"version": 1, "comparisons": results}


def _tolerance(text: str) -> float:
    try:
        if 0 < (tolerance := float(text)) < math.inf:
            return tolerance
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a positive number such as 1e-3, not {text!r}")
