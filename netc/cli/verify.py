"""`netc verify`."""

from __future__ import annotations

import argparse
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from netc.cli import flags
from netc.cli.console import Console
from netc.cli.table import format_table
from netc.support import files
from netc.support.diagnostics import NetcError, listing
from netc.support.settings import comma_separated
from netc.targets import implied_by

if TYPE_CHECKING:
    from netc.driver.options import Options
    from netc.ir import Graph
    from netc.tools.verify.comparison import Comparison
    from netc.tools.verify.trial import Trial


def configure(parser: argparse.ArgumentParser) -> None:
    add_trial(parser)
    parser.add_argument(
        "--runtime",
        dest="runtimes",
        type=_runtimes,
        action="extend",
        default=[],
        metavar="A,B",
        help="where to run ONNX: onnxruntime (default), opencv, openvino",
    )
    add_built(parser, "check this file in place of a fresh build")
    parser.add_argument(
        "--labels",
        type=Path,
        action=flags.Once,
        metavar="LIST|FOLDER",
        help="give the accuracy too, from lines of `FILE CLASS` or a subfolder for each class",
    )
    parser.add_argument(
        "--layers", action="store_true", help="print each layer's error, also when all pass"
    )
    parser.add_argument("--report", metavar="FILE.html", help="write the result as one page")
    flags.add_force(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    flags.add_model(parser)
    flags.add_target(parser)


def add_trial(parser: argparse._ActionsContainer) -> None:
    flags.add_inputs(parser)
    parser.add_argument(
        "--against",
        type=Path,
        action=flags.Once,
        metavar="DUMP",
        help="blobs that Caffe saved: an .npz or a prefix",
    )
    parser.add_argument(
        "--tolerance",
        type=_tolerance,
        metavar="X",
        help="the largest relative error that passes (default for float32: 1e-4)",
    )


def add_built(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("--built", type=Path, action=flags.Once, metavar="FILE", help=help)


def trial(args: argparse.Namespace) -> Trial:
    from netc.tools.verify.trial import Trial

    return Trial(args.inputs, args.against, args.tolerance)


def main(args: argparse.Namespace, console: Console) -> int:
    from netc.driver.compiler import build
    from netc.driver.job import Job
    from netc.tools.verify import report
    from netc.tools.verify.results import results_of
    from netc.tools.verify.subject import Subject

    options, tried = build_options(args, console), trial(args)
    if args.runtimes and options.target != "onnx":
        args.usage_error(f"--runtime is for the target onnx, not {options.target}")
    if args.json and args.report == "-":
        args.usage_error("--json and --report cannot both go to standard output")
    tried.labels = args.labels
    tried.is_timed = args.json or args.report is not None
    if args.report is not None:
        report.require()
        if not args.force:
            files.check_format(args.report, *report.SUFFIXES)
    compiled = build(Job(options, console, console.watch))
    with Subject(compiled, args.built) as subject:
        comparisons = tried.examine(subject, list(dict.fromkeys(args.runtimes)))
        console.show()
        wants_table = args.layers or any(comparison.failures for comparison in comparisons)
        if wants_table and not (console.quiet or args.json or args.report == "-"):
            print(_table(compiled.model.graph, comparisons), flush=True)
        passed = _announce(comparisons, console)
        if args.json or args.report is not None:
            results = results_of(subject, tried, comparisons, list(console), passed=passed)
        sources = [*compiled.sources, *tried.files, *(subject.files if args.built else ())]
        sources += filter(None, [args.labels])
    if args.json:
        print(json.dumps(results, indent=2), flush=True)
    if args.report is not None:
        path = files.output_path(args.report, f"{options.reading.model.stem}.html")
        page = report.render(results, comparisons)
        typed = files.typed(args.report, *report.SUFFIXES)
        files.save({path: [page]}, sources=sources, typed=typed, force=args.force)
    return 0 if passed else 1


def conclude(comparisons: Sequence[Comparison], console: Console) -> None:
    """Reports the diagnostics, and stops unless every comparison passed."""
    for comparison in comparisons:
        console.extend(comparison.diagnostics)
    console.flush()


def verdict(comparison: Comparison) -> str:
    return "; ".join([comparison.summary, *comparison.decisions])


def _announce(comparisons: Sequence[Comparison], console: Console) -> bool:
    """Prints the diagnostics and the verdicts, and tells whether all is well."""
    try:
        conclude(comparisons, console)
        passed = True
    except NetcError as failure:
        console.fail(failure)
        passed = False
    for comparison in comparisons:
        word = "verified" if passed else "passed" if comparison.passed else "FAILED"
        console.say(f"{word}: {comparison.summary}", *(f"  {x}" for x in comparison.decisions))
    return passed


def build_options(args: argparse.Namespace, console: Console) -> Options:
    """The options as typed, completed by what the file of `--built` says about itself."""
    if not args.built:
        return flags.options(args)
    from netc.tools.verify.built import stated_options

    given = {name: value for name, value in vars(args).items() if value is not None}
    # An int8 file is checked as it is, so it needs no samples to build it again.
    dtype = None if args.dtype == "int8" and not args.calibrate else args.dtype
    options = flags.options(args, target=args.target or implied_by(args.built.suffix), dtype=dtype)
    if options.target == "ir":
        args.usage_error("netc does not read IR text, so --built cannot check it")
    files.view(args.built)  # a misspelt name need not wait for the build
    return options.replace(**stated_options(args.built, options.target, given, console))


def _table(graph: Graph, comparisons: Sequence[Comparison]) -> str:
    """The table of each blob's error."""
    from netc.tools.verify.results import computed_blobs

    rows = [["layer", "type", "blob", *(comparison.title for comparison in comparisons), ""]]
    for value in computed_blobs(graph):
        findings = [comparison.findings.get(value) for comparison in comparisons]
        errors = (f"{finding.difference.error:.1e}" if finding else "-" for finding in findings)
        remarks = dict.fromkeys(finding.verdict.value for finding in findings if finding)
        origin = value.node.origin
        rows.append(
            [origin.layer, origin.type, value.name, *errors, "; ".join(filter(None, remarks))]
        )
    return format_table(rows, right=range(3, 3 + len(comparisons)))


def _runtimes(text: str) -> list[str]:
    from netc.tools.verify.runtimes import RUNTIMES

    names = comma_separated(text.lower().replace(" ", ""))
    if not names or set(names) - RUNTIMES.keys():
        raise argparse.ArgumentTypeError(f"expected some of {listing(RUNTIMES)}, not {text!r}")
    return names


def _tolerance(text: str) -> float:
    try:
        if 0 < (tolerance := float(text)) < math.inf:
            return tolerance
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a positive number such as 1e-3, not {text!r}")
